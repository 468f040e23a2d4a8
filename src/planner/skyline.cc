#include "planner/skyline.h"

#include <functional>
#include <limits>

#include "base/checked.h"

namespace lamina {

Skyline::Skyline(const Timeline& timeline, int64_t capacity, int64_t& work)
    : blocks_(timeline.blocks),
      capacity_(capacity),
      work_(work),
      pieces_(blocks_.size()),
      sections_(timeline.section_count()),
      members_(sections_.size()),
      neighbours_(blocks_.size()),
      obstacles_(blocks_.size()) {
  const auto count = static_cast<int32_t>(blocks_.size());
  std::vector<SectionRange> extents(count);
  int64_t alignment = 1;
  for (int32_t block = 0; block < count; ++block) {
    const std::vector<SectionRange>& ranges = timeline.ranges[block];
    if (!ranges.empty()) extents[block] = {ranges.front().begin, ranges.back().end};
    alignment = std::max(alignment, blocks_[block].alignment);
  }
  for (int32_t block = 0; block < count; ++block) {
    const Block& spec = blocks_[block];
    if (spec.pinned_offset || spec.size % alignment != 0 || alignment % spec.alignment != 0) {
      twins_can_swap_ = false;
    }
    if (spec.pinned_offset) continue;
    const SectionRange range = pieces_[block].range = extents[block];
    for (int32_t index = range.begin; index < range.end; ++index) {
      members_[index].push_back(block);
      sections_[index].unplaced_bytes += spec.size;
      if (index > range.begin) ++sections_[index].entering;
    }
    for (int32_t other = 0; other < count; ++other) {
      if (other == block || !Intersect(range, extents[other])) continue;
      (blocks_[other].pinned_offset ? obstacles_ : neighbours_)[block].push_back(other);
    }
    std::stable_sort(obstacles_[block].begin(), obstacles_[block].end(), [&](int32_t a, int32_t b) {
      return blocks_[a].pinned_offset < blocks_[b].pinned_offset;
    });
    pieces_[block].support = pieces_[block].lowest = Settle(block, 0);
    work_ -= count + range.end - range.begin;
  }
}

void Skyline::Set(int64_t& field, int64_t value) {
  if (field == value) return;
  trail_.emplace_back(&field, field);
  field = value;
}

void Skyline::UndoTo(size_t checkpoint) {
  for (; trail_.size() > checkpoint; trail_.pop_back()) *trail_.back().first = trail_.back().second;
}

int64_t Skyline::Settle(int32_t block, int64_t offset) const {
  const int64_t alignment = blocks_[block].alignment;
  if (alignment > 1) offset = RoundUp(offset, alignment);
  for (const int32_t pinned : obstacles_[block]) {
    const int64_t start = blocks_[pinned].pinned_offset.value_or(0);
    if (start >= offset + Size(block)) break;
    offset = std::max(offset, RoundUp(start + Size(pinned), alignment));
  }
  work_ -= std::ssize(obstacles_[block]);
  return offset;
}

// For any height, the blocks that cannot start below it must fit between it and the capacity.
bool Skyline::RefreshSection(int32_t index) {
  Section& section = sections_[index];
  const int64_t highest_floor = capacity_ - section.unplaced_bytes;
  int64_t floor = std::numeric_limits<int64_t>::max();
  int64_t candidates = 0;
  raised_.clear();
  for (const int32_t block : members_[index]) {
    const Piece& piece = pieces_[block];
    if (piece.placed != 0) continue;
    if (piece.lowest < floor) candidates = 0;
    floor = std::min(floor, piece.lowest);
    if (piece.lowest == floor) ++candidates;
    if (piece.lowest > highest_floor) raised_.emplace_back(piece.lowest, Size(block));
  }
  work_ -= std::ssize(members_[index]) + 3 * std::ssize(raised_);
  if (floor > highest_floor) return false;
  std::sort(raised_.begin(), raised_.end(), std::greater());
  int64_t stacked = 0;
  for (const auto& [lowest, size] : raised_) {
    stacked += size;
    if (stacked > capacity_ - lowest) return false;
  }
  Set(section.floor, floor);
  Set(section.candidates, candidates);
  return true;
}

bool Skyline::Refresh(SectionRange range) {
  for (int32_t index = range.begin; index < range.end; ++index) {
    if (sections_[index].unplaced_bytes == 0 || RefreshSection(index)) continue;
    conflict_ = {index, index + 1};
    return false;
  }
  return true;
}

bool Skyline::Place(int32_t block, std::span<const double> priority, SectionRange& changed) {
  const SectionRange range = changed = pieces_[block].range;
  const int64_t top = pieces_[block].lowest + Size(block);
  Set(pieces_[block].placed, 1);
  for (int32_t index = range.begin; index < range.end; ++index) {
    Section& section = sections_[index];
    Set(section.unplaced_bytes, section.unplaced_bytes - Size(block));
    if (index > range.begin) Set(section.entering, section.entering - 1);
  }
  for (const int32_t other : neighbours_[block]) {
    Piece& piece = pieces_[other];
    if (piece.placed != 0 || top <= piece.support) continue;
    const bool belongs_below =
        twins_can_swap_ && piece.range.begin == range.begin && piece.range.end == range.end &&
        std::pair(priority[other], other) > std::pair(priority[block], block);
    Set(piece.support, Settle(other, top));
    Set(piece.lowest, std::max(piece.lowest, piece.support + (belongs_below ? 1 : 0)));
    changed = Hull(changed, piece.range);
  }
  work_ -= std::ssize(neighbours_[block]);
  return Refresh(changed);
}

// The block must then rest on a neighbour that is not placed yet, and must not fit beneath them
// all.
bool Skyline::RuleOutLowest(int32_t block) {
  Piece& piece = pieces_[block];
  int64_t lowest_top = capacity_;
  int64_t lowest_start = capacity_;
  for (const int32_t other : neighbours_[block]) {
    if (pieces_[other].placed != 0) continue;
    lowest_start = std::min(lowest_start, pieces_[other].lowest);
    lowest_top = std::min(lowest_top, pieces_[other].lowest + Size(other));
  }
  work_ -= 1 + std::ssize(neighbours_[block]);
  if (piece.support + Size(block) <= lowest_start) {
    conflict_ = piece.range;
    return false;
  }
  Set(piece.lowest, Settle(block, lowest_top));
  return Refresh(piece.range);
}

}  // namespace lamina
