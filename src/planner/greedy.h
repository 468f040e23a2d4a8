#pragma once

#include "planner/timeline.h"

namespace lamina {

enum class GreedyOrder { kSize, kArea, kLifetime, kLoad, kStart };

// The blocks that take space and are not pinned, most urgent first.
std::vector<int32_t> SortBlocks(const Timeline& timeline, GreedyOrder order);

// Places the blocks in `order`, each at the lowest offset where it fits, and subtracts what that
// took from `work`. Once the work has run out, the remaining blocks go on top of their neighbours
// without looking for a hole, so that the time is bounded for any input.
std::vector<int64_t> PackFirstFit(const Timeline& timeline, std::span<const int32_t> order,
                                  int64_t& work);

}  // namespace lamina
