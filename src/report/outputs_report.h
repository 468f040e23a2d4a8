#pragma once

#include <string>

#include "lamina/render_options.h"
#include "report/documents.h"

namespace lamina {

struct NamedOutput {
  std::string name;
  Tensor value;
};

RunReport::Output SummarizeOutput(const NamedOutput& named);

std::string Render(const RunReport& report, const RenderOptions& options);  // Table, JSON, CSV.
RunReport ReadRunReport(const JsonReader& document);

}  // namespace lamina
