#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace lamina {

struct StoredKernel {
  std::string_view op;
  std::string_view variant;

  bool operator==(const StoredKernel&) const = default;
};

// What a runtime must have to run a program.
struct StoredNeeds {
  std::vector<StoredKernel>
      kernels;      // Distinct, and sorted by operator. They point into the image.
  bool vm = false;  // The graph executor cannot run it.
  bool gpu = false;
};

// Unlike ReadProgram it needs no registry. `image` must be aligned to 8.
StoredNeeds ReadStoredNeeds(std::span<const std::byte> image);

}  // namespace lamina
