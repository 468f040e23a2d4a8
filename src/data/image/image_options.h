#pragma once

#include <optional>
#include <vector>

#include "lamina/data.h"

namespace lamina {

// The image options of DataOptions, checked and as numbers.
struct ImageOptions {
  explicit ImageOptions(const DataOptions& options);

  std::vector<double> mean;  // Empty, one for all channels, or one for each.
  std::vector<double> deviation;
  std::optional<double> scale;
  bool is_bgr = false;
  bool stretches = false;
};

}  // namespace lamina
