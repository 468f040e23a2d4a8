#include "planner/check_packing.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.h"

namespace lamina {
namespace {

struct OccupancyChange {
  int64_t time = 0;
  bool arrives = false;  // Departures sort first, since lifetimes are half-open.
  size_t block = 0;

  bool operator<(const OccupancyChange& other) const {
    return std::tie(time, arrives, block) < std::tie(other.time, other.arrives, other.block);
  }
};

}  // namespace

void CheckPacking(std::span<const Block> blocks, std::span<const int64_t> offsets, int64_t capacity,
                  FunctionRef<std::string(size_t block)> name_of) {
  if (offsets.size() != blocks.size()) {
    ThrowInvalid("there are {} offsets for {} buffers", offsets.size(), blocks.size());
  }
  std::vector<OccupancyChange> changes;
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Block& block = blocks[index];
    const int64_t offset = offsets[index];
    if (offset < 0 || block.size < 0 || offset > capacity || block.size > capacity - offset) {
      ThrowInvalid("buffer '{}' lies outside the {} bytes available", name_of(index), capacity);
    }
    if (block.alignment < 1 || offset % block.alignment != 0) {
      ThrowInvalid("buffer '{}' is not aligned to {} bytes", name_of(index), block.alignment);
    }
    if (block.pinned_offset.value_or(offset) != offset) {
      ThrowInvalid("buffer '{}' is not where it was pinned", name_of(index));
    }
    for (const TimeSpan span : block.OccupiedSpans()) {
      changes.push_back({span.lower, true, index});
      changes.push_back({span.upper, false, index});
    }
  }
  std::sort(changes.begin(), changes.end());

  std::map<int64_t, size_t> alive;  // By offset. They are disjoint, so only neighbours can clash.
  for (const OccupancyChange& change : changes) {
    const int64_t offset = offsets[change.block];
    if (!change.arrives) {
      alive.erase(offset);
      continue;
    }
    const auto above = alive.lower_bound(offset + blocks[change.block].size);
    if (above != alive.begin()) {
      const auto [other_offset, other] = *std::prev(above);
      if (other_offset + blocks[other].size > offset) {
        ThrowInvalid("buffers '{}' and '{}' overlap at time {}", name_of(other),
                     name_of(change.block), change.time);
      }
    }
    alive.emplace_hint(above, offset, change.block);
  }
}

}  // namespace lamina
