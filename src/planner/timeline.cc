#include "planner/timeline.h"

#include <algorithm>
#include <tuple>

#include "base/checked.h"

namespace lamina {
namespace {

struct SpanEdge {
  int64_t time = 0;
  bool opens = false;
  int32_t block = 0;
};

std::vector<SpanEdge> SortedSpanEdges(std::span<const Block> blocks) {
  std::vector<SpanEdge> edges;
  for (int32_t block = 0; block < std::ssize(blocks); ++block) {
    for (const TimeSpan span : blocks[block].OccupiedSpans()) {
      edges.push_back({span.lower, true, block});
      edges.push_back({span.upper, false, block});
    }
  }
  std::sort(edges.begin(), edges.end(), [](const SpanEdge& a, const SpanEdge& b) {
    return std::tie(a.time, a.opens, a.block) < std::tie(b.time, b.opens, b.block);
  });
  return edges;
}

}  // namespace

std::vector<TimeSpan> Block::OccupiedSpans() const {
  std::vector<TimeSpan> spans;
  if (size == 0) return spans;
  int64_t start = lower;
  for (const TimeSpan gap : gaps) {
    if (start < gap.lower) spans.push_back({start, gap.lower});
    start = gap.upper;
  }
  if (start < upper) spans.push_back({start, upper});
  return spans;
}

// A section ends only where a block leaves after another has arrived: at any other time the live
// set is part of a neighbouring section's.
Timeline::Timeline(std::span<const Block> all_blocks)
    : blocks(all_blocks), ranges(all_blocks.size()) {
  int64_t load = 0;
  bool growing = false;
  for (const SpanEdge& edge : SortedSpanEdges(blocks)) {
    if (edge.opens) {
      ranges[edge.block].push_back({section_count(), 0});
      load = CheckedAdd(load, blocks[edge.block].size);
    } else {
      if (growing) loads.push_back(load);
      ranges[edge.block].back().end = section_count();
      load -= blocks[edge.block].size;
    }
    growing = edge.opens;
  }
}

int64_t PackingHeight(std::span<const Block> blocks, std::span<const int64_t> offsets) {
  int64_t height = 0;
  for (size_t block = 0; block < blocks.size(); ++block) {
    height = std::max(height, CheckedAdd(offsets[block], blocks[block].size));
  }
  return height;
}

}  // namespace lamina
