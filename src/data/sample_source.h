#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lamina/data.h"

namespace lamina {

using Sample = std::map<std::string, Tensor>;

// The samples of one file, or of several together.
class SampleSource : public Samples {
 public:
  // The inputs that each sample has, in the model's order.
  virtual std::vector<std::string> names() const = 0;
  int64_t file_of(int64_t /*index*/) const override { return 0; }
};

struct LabelledSource {
  std::string label;  // For messages.
  std::unique_ptr<SampleSource> source;
};

// Sample i of each part, together. A part with a single sample serves them all.
std::unique_ptr<SampleSource> SideBySide(std::vector<LabelledSource> parts);

}  // namespace lamina
