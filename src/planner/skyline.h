#pragma once

#include <algorithm>

#include "planner/timeline.h"

namespace lamina {

inline bool Intersect(SectionRange a, SectionRange b) { return a.begin < b.end && b.begin < a.end; }
inline SectionRange Hull(SectionRange a, SectionRange b) {
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

// A packing that is being built from the bottom up, with every change undoable.
//
// It considers only packings in which no block could drop: each rests on the ground or on another.
// Any packing can be made into one of those without getting higher. Gaps count as occupied.
class Skyline {
 public:
  // Every field is an int64_t, so that one kind of undo record serves them all.
  struct Piece {
    SectionRange range;  // Empty for a block that is pinned or takes no space.
    int64_t placed = 0;
    int64_t support = 0;  // Where it would rest on what is placed so far.
    int64_t lowest = 0;   // No lower offset is left to try. Above `support`, it awaits a neighbour.
  };
  struct Section {
    int64_t unplaced_bytes = 0;
    int64_t floor = 0;       // The least `lowest` among its unplaced blocks...
    int64_t candidates = 0;  // ...and how many have it.
    int64_t entering = 0;    // Unplaced blocks that are also in the section before.
  };

  Skyline(const Timeline& timeline, int64_t capacity, int64_t& work);

  const Piece& piece(int32_t block) const { return pieces_[block]; }
  const Section& section(int32_t index) const { return sections_[index]; }
  std::span<const int32_t> blocks_in(int32_t section) const { return members_[section]; }

  // Each of these three returns false if no packing can follow. `conflict` then spans the sections
  // whose blocks show that.
  bool Refresh(SectionRange range);
  // Puts the block at its lowest offset. `changed` spans every block that this affects. Blocks with
  // the same lifetime can swap places, so they are stacked only in order of falling `priority`.
  bool Place(int32_t block, std::span<const double> priority, SectionRange& changed);
  bool RuleOutLowest(int32_t block);
  SectionRange conflict() const { return conflict_; }

  size_t checkpoint() const { return trail_.size(); }
  void UndoTo(size_t checkpoint);

 private:
  void Set(int64_t& field, int64_t value);
  int64_t Size(int32_t block) const { return blocks_[block].size; }
  // The first aligned offset from `offset` on that is clear of pinned blocks.
  int64_t Settle(int32_t block, int64_t offset) const;
  bool RefreshSection(int32_t index);

  std::span<const Block> blocks_;
  int64_t capacity_;
  int64_t& work_;
  bool twins_can_swap_ = true;
  std::vector<Piece> pieces_;
  std::vector<Section> sections_;
  std::vector<std::vector<int32_t>> members_;     // By section.
  std::vector<std::vector<int32_t>> neighbours_;  // By block: those alive together with it.
  std::vector<std::vector<int32_t>> obstacles_;   // The same for pinned blocks, lowest first.
  std::vector<std::pair<int64_t*, int64_t>> trail_;
  std::vector<std::pair<int64_t, int64_t>> raised_;  // Scratch: lowest offsets and sizes.
  SectionRange conflict_;
};

}  // namespace lamina
