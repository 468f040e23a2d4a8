#pragma once

#include "planner/packing.h"

namespace lamina {

// Sections [begin, end).
struct SectionRange {
  int32_t begin = 0;
  int32_t end = 0;
};

// A packing problem with time cut into the fewest sections that keep every conflict: two blocks
// are alive together exactly when they share a section.
struct Timeline {
  explicit Timeline(std::span<const Block> all_blocks);

  std::span<const Block> blocks;
  std::vector<std::vector<SectionRange>> ranges;  // By block; empty if it never takes space.
  std::vector<int64_t> loads;                     // The bytes alive, by section.

  int32_t section_count() const { return static_cast<int32_t>(loads.size()); }
};

int64_t PackingHeight(std::span<const Block> blocks, std::span<const int64_t> offsets);

}  // namespace lamina
