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

struct PackOptions {
  // Packing stops at the first result that is no higher. Unset, it aims for the lower bound.
  std::optional<int64_t> capacity;
  // Limits are counts of elementary steps, not times, so the result is the same on every machine.
  // A step takes a few nanoseconds.
  int64_t greedy_work = 50'000'000;
  int64_t search_work = 5'000'000;
};

// Whether the blocks fit a capacity.
enum class Verdict {
  kFits,
  kImpossible,  // Proved.
  kNotReached,  // The work ran out first.
};

struct Packing {
  std::vector<int64_t> offsets;      // By block.
  int64_t height = 0;                // The highest end of any block.
  int64_t lower_bound = 0;           // The most bytes alive at once.
  Verdict verdict = Verdict::kFits;  // Always so without a capacity.
};

// Throws unless the block's lifetime, size, alignment, pin and gaps make sense.
void ValidateBlock(const Block& block);

// Tries greedy orders and then, if they miss, an exact search. There are offsets even if they pass
// the capacity. Only blocks that are pinned on top of each other overlap, which CheckPacking finds.
Packing Pack(std::span<const Block> blocks, const PackOptions& options = {});

}  // namespace lamina
