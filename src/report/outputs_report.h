#pragma once

#include <string>
#include <vector>

#include "lamina/render_options.h"
#include "lamina/tensor.h"

namespace lamina {

struct NamedOutput {
  std::string name;
  Tensor value;
  std::string file;  // Where it was written, if anywhere.
};

// What `lamina run` computed.
struct OutputsReport {
  std::string model;
  int64_t runs = 1;
  std::vector<NamedOutput> outputs;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

std::string Render(const OutputsReport& report, const RenderOptions& options);  // Table, JSON, CSV.

}  // namespace lamina
