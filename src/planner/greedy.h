#pragma once

#include "planner/timeline.h"

namespace lamina {

enum class GreedyOrder {
  kSize,  // Equal sizes stay as they are listed.
  kSizeThenLifetime,
  kSizeThenStart,
  kArea,
  kLoad,  // Those alive at the heaviest moments first.
  kLifetime,
  kStart,
};

// The blocks that take space and are not pinned, most urgent first.
std::vector<int32_t> SortBlocks(const Timeline& timeline, GreedyOrder order);

enum class Fit { kLowestHole, kSmallestHole };

// Places the blocks in `order`, each in a hole among those already placed, and subtracts what that
// took from `work`. Once the work has run out, the remaining blocks go on top of their neighbours
// without looking for a hole, so that the time is bounded for any input.
std::vector<int64_t> PackGreedily(const Timeline& timeline, std::span<const int32_t> order, Fit fit,
                                  int64_t& work);

}  // namespace lamina
