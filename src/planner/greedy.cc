#include "planner/greedy.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/checked.h"

namespace lamina {
namespace {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;
};

// Sorted byte ranges, merged where they touch.
class ByteRangeSet {
 public:
  void Add(ByteRange range) {
    const auto first = std::partition_point(ranges_.begin(), ranges_.end(),
                                            [&](ByteRange r) { return r.end < range.begin; });
    auto last = first;
    for (; last != ranges_.end() && last->begin <= range.end; ++last) {
      range = {std::min(range.begin, last->begin), std::max(range.end, last->end)};
    }
    if (first == last) {
      ranges_.insert(first, range);
    } else {
      *first = range;
      ranges_.erase(first + 1, last);
    }
  }

  std::span<const ByteRange> ranges() const { return ranges_; }

 private:
  std::vector<ByteRange> ranges_;
};

// The bytes taken in each section, as a segment tree over time. Because ranges merge, thousands of
// blocks that are alive together cost a query little more than one does.
class Occupancy {
 public:
  explicit Occupancy(int32_t sections)
      : leaves_(static_cast<int32_t>(std::bit_ceil(static_cast<uint32_t>(sections)))),
        nodes_(2 * static_cast<size_t>(leaves_)) {}

  void Take(SectionRange sections, ByteRange bytes) {
    Visit(1, {0, leaves_}, sections, [&](Node& node, bool covered) {
      if (covered) node.throughout.Add(bytes);
      node.somewhere.Add(bytes);
    });
  }

  // Appends sets whose union is the bytes taken anywhere in `sections`.
  void Collect(SectionRange sections, std::vector<std::span<const ByteRange>>& sets) {
    Visit(1, {0, leaves_}, sections, [&](Node& node, bool covered) {
      const std::span<const ByteRange> set = (covered ? node.somewhere : node.throughout).ranges();
      if (!set.empty()) sets.push_back(set);
    });
  }

 private:
  struct Node {
    ByteRangeSet throughout;  // Taken by blocks that span this node but not its parent.
    ByteRangeSet somewhere;   // That, for this node and all below it.
  };

  template <typename Visitor>
  void Visit(size_t node, SectionRange span, SectionRange wanted, const Visitor& visit) {
    const bool covered = wanted.begin <= span.begin && span.end <= wanted.end;
    visit(nodes_[node], covered);
    if (covered) return;
    const int32_t middle = span.begin + (span.end - span.begin) / 2;
    if (wanted.begin < middle) Visit(2 * node, {span.begin, middle}, wanted, visit);
    if (wanted.end > middle) Visit(2 * node + 1, {middle, span.end}, wanted, visit);
  }

  int32_t leaves_;
  std::vector<Node> nodes_;
};

int64_t AlignedFor(const Block& block, int64_t offset) {
  return block.alignment == 1 ? offset : RoundUp(offset, block.alignment);
}

// Goes round the sets, lifting the block over whatever it hits, until a whole round is clear.
// The ranges that it has passed are dropped from the sets.
int64_t NextHole(const Block& block, int64_t offset, std::span<std::span<const ByteRange>> sets,
                 int64_t& work) {
  size_t clear_sets = 0;
  for (size_t index = 0; clear_sets < sets.size();
       index = index + 1 < sets.size() ? index + 1 : 0) {
    std::span<const ByteRange>& set = sets[index];
    size_t passed = 0;
    for (; passed < set.size() && set[passed].begin - offset < block.size; ++passed) {
      if (set[passed].end <= offset) continue;
      offset = AlignedFor(block, set[passed].end);
      clear_sets = 0;
    }
    set = set.subspan(passed);
    work -= 1 + static_cast<int64_t>(passed);
    ++clear_sets;
  }
  return offset;
}

int64_t SmallestHole(const Block& block, std::span<std::span<const ByteRange>> sets,
                     int64_t& work) {
  constexpr int64_t kOpen = std::numeric_limits<int64_t>::max();
  std::optional<ByteRange> best;
  for (int64_t from = 0;;) {
    ByteRange hole{NextHole(block, from, sets, work), kOpen};
    for (const std::span<const ByteRange> set : sets) {
      if (!set.empty()) hole.end = std::min(hole.end, set.front().begin);
    }
    if (hole.end == kOpen) return best.value_or(hole).begin;
    if (!best || hole.end - hole.begin < best->end - best->begin) best = hole;
    if (hole.end - hole.begin == block.size) return hole.begin;
    from = AlignedFor(block, hole.end);
  }
}

int64_t TopOfAll(const Block& block, std::span<const std::span<const ByteRange>> sets) {
  int64_t top = 0;
  for (const std::span<const ByteRange> set : sets) top = std::max(top, set.back().end);
  return AlignedFor(block, top);
}

// The heaviest load during each block's life, from a table of maxima over doubling spans.
std::vector<int64_t> HeaviestLoads(const Timeline& timeline) {
  std::vector<int64_t> heaviest(timeline.blocks.size());
  std::vector<int64_t> maxima = timeline.loads;
  for (int64_t width = 1; width <= timeline.section_count(); width *= 2) {
    for (size_t block = 0; block < heaviest.size(); ++block) {
      for (const SectionRange range : timeline.ranges[block]) {
        if ((range.end - range.begin) / width != 1) continue;
        heaviest[block] =
            std::max({heaviest[block], maxima[range.begin], maxima[range.end - width]});
      }
    }
    for (int64_t section = 0; section + width < timeline.section_count(); ++section) {
      maxima[section] = std::max(maxima[section], maxima[section + width]);
    }
  }
  return heaviest;
}

}  // namespace

std::vector<int32_t> SortBlocks(const Timeline& timeline, GreedyOrder order) {
  const std::vector<int64_t> heaviest =
      order == GreedyOrder::kLoad ? HeaviestLoads(timeline) : std::vector<int64_t>{};
  std::vector<int32_t> sorted;
  std::vector<std::pair<double, double>> urgency(timeline.blocks.size());
  for (int32_t index = 0; index < std::ssize(timeline.blocks); ++index) {
    const Block& block = timeline.blocks[index];
    if (timeline.ranges[index].empty() || block.pinned_offset) continue;
    sorted.push_back(index);
    const auto size = static_cast<double>(block.size);
    const double lifetime = static_cast<double>(block.upper) - static_cast<double>(block.lower);
    switch (order) {
      case GreedyOrder::kSize:
        urgency[index] = {size, 0};
        break;
      case GreedyOrder::kSizeThenStart:
        urgency[index] = {size, -static_cast<double>(block.lower)};
        break;
      case GreedyOrder::kSizeThenLifetime:
        urgency[index] = {size, lifetime};
        break;
      case GreedyOrder::kArea:
        urgency[index] = {size * lifetime, size};
        break;
      case GreedyOrder::kLifetime:
        urgency[index] = {lifetime, size};
        break;
      case GreedyOrder::kLoad:
        urgency[index] = {static_cast<double>(heaviest[index]), size * lifetime};
        break;
      case GreedyOrder::kStart:
        urgency[index] = {-static_cast<double>(block.lower), lifetime};
        break;
    }
  }
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](int32_t a, int32_t b) { return urgency[a] > urgency[b]; });
  return sorted;
}

std::vector<int64_t> PackGreedily(const Timeline& timeline, std::span<const int32_t> order, Fit fit,
                                  int64_t& work) {
  constexpr int64_t kWorkPerInsertion = 200;  // Some tens of tree nodes, each with a search.
  std::vector<int64_t> offsets(timeline.blocks.size());
  Occupancy occupancy(timeline.section_count());
  const auto place = [&](int32_t block, int64_t offset) {
    offsets[block] = offset;
    for (const SectionRange range : timeline.ranges[block]) {
      occupancy.Take(range, {offset, CheckedAdd(offset, timeline.blocks[block].size)});
    }
  };
  for (int32_t block = 0; block < std::ssize(timeline.blocks); ++block) {
    if (const std::optional<int64_t> pin = timeline.blocks[block].pinned_offset) place(block, *pin);
  }
  std::vector<std::span<const ByteRange>> sets;
  for (const int32_t index : order) {
    sets.clear();
    for (const SectionRange range : timeline.ranges[index]) occupancy.Collect(range, sets);
    const Block& block = timeline.blocks[index];
    if (work <= 0) {
      place(index, TopOfAll(block, sets));
    } else if (fit == Fit::kLowestHole) {
      place(index, NextHole(block, 0, sets, work));
    } else {
      place(index, SmallestHole(block, sets, work));
    }
  }
  work -= kWorkPerInsertion * std::ssize(order);
  return offsets;
}

}  // namespace lamina
