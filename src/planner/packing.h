#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace lamina {

// [lower, upper), in any unit of time.
struct TimeSpan {
  int64_t lower = 0;
  int64_t upper = 0;
};

// A block of bytes that needs an offset.
struct Block {
  int64_t lower = 0;  // It is alive on [lower, upper).
  int64_t upper = 0;
  int64_t size = 0;
  int64_t alignment = 1;
  std::optional<int64_t> pinned_offset;
  std::vector<TimeSpan> gaps;  // When it takes no space: in order, disjoint, inside its lifetime.

  // The parts of its life in which it takes space.
  std::vector<TimeSpan> OccupiedSpans() const;
};

// The most bytes alive at once, which no packing can beat, and the first time that happens.
struct PeakLoad {
  int64_t bytes = 0;
  int64_t time = 0;
};
PeakLoad FindPeakLoad(std::span<const Block> blocks);

struct PackOptions {
  // Packing stops at the first result that is no higher. Unset, it aims for the lower bound.
  std::optional<int64_t> capacity;
  // Limits are counts of elementary steps, not times, so the result is the same on every machine.
  // A step takes a few nanoseconds.
  int64_t greedy_work = 50'000'000;
  int64_t search_work = 5'000'000;
};

struct Packing {
  std::vector<int64_t> offsets;      // By block.
  int64_t height = 0;                // The highest end of any block.
  int64_t lower_bound = 0;           // The peak load.
  bool capacity_impossible = false;  // Proved, and not merely out of reach of the work limit.
};

// Tries greedy orders and then, if they miss, an exact search. The result is always a valid
// packing, even if it is higher than the capacity. Throws if blocks are malformed, or pinned on
// top of each other.
Packing Pack(std::span<const Block> blocks, const PackOptions& options = {});

}  // namespace lamina
