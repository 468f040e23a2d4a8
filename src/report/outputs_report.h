#pragma once

#include <string>

#include "base/tensor/tensor_view.h"
#include "lamina/render_options.h"
#include "report/documents.h"

namespace lamina {

struct NamedOutput {
  std::string name;
  Tensor value;
};

RunReport::Output SummarizeOutput(const NamedOutput& named);

// Adds the `count` largest elements of each item of the batch, as further samples.
void AddLargest(const TensorView& tensor, int64_t count, std::vector<RunReport::Ranked>& top);

std::string Render(const RunReport& report, const RenderOptions& options);  // Table, JSON, CSV.
RunReport ReadRunReport(const JsonReader& document);

}  // namespace lamina
