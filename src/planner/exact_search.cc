#include "planner/exact_search.h"

#include <array>
#include <bit>

#include "planner/skyline.h"

namespace lamina {
namespace {

// The search recurses once for each block, and lists every pair that is alive together.
constexpr int64_t kMostSearchedBlocks = 2500;
constexpr int64_t kFailuresPerRun = 100;
constexpr int64_t kFailureWeight = 256;  // Weights are integers, so that all machines agree.

// 1, 1, 2, 1, 1, 2, 4, ...: run lengths that waste little, whatever the best length is.
int64_t LubySequence(uint64_t position) {
  while (!std::has_single_bit(position + 1)) position -= std::bit_floor(position) - 1;
  return static_cast<int64_t>((position + 1) / 2);
}

// Depth-first search that fills the valleys of a skyline. At each it either rests a block there, or
// rules that out. Three things make it fast: it starts with the sections that are tightest and have
// failed most; it backs up past choices that have no bearing on a failure; and it starts again
// often, with the blocks in another order.
class PackingSearch {
 public:
  PackingSearch(const Timeline& timeline, int64_t capacity, int64_t& work)
      : timeline_(timeline),
        capacity_(capacity),
        work_(work),
        skyline_(timeline, capacity, work),
        weights_(timeline.section_count(), kFailureWeight),
        priority_(timeline.blocks.size()) {}

  SearchResult Run() {
    const SectionRange everything{0, timeline_.section_count()};
    if (!skyline_.Refresh(everything)) return {Verdict::kImpossible};
    for (const SectionRange part : IndependentParts(everything)) {
      const Verdict verdict = SolveWithRestarts(part);
      if (verdict != Verdict::kFits) return {verdict};
    }
    SearchResult result{Verdict::kFits};
    for (int32_t block = 0; block < std::ssize(timeline_.blocks); ++block) {
      result.offsets.push_back(
          timeline_.blocks[block].pinned_offset.value_or(skyline_.piece(block).lowest));
    }
    return result;
  }

 private:
  // A block whose lowest offset was ruled out, and the sections that showed why.
  struct Exclusion {
    SectionRange range;
    SectionRange reason;
  };

  Verdict SolveWithRestarts(SectionRange part) {
    const size_t start = skyline_.checkpoint();
    for (uint64_t run = 0; work_ > 0; ++run) {
      ChoosePriorities(run);
      failures_left_ = kFailuresPerRun * LubySequence(run + 1);
      gave_up_ = false;
      if (SolveParts(part)) return Verdict::kFits;
      if (!gave_up_) return Verdict::kImpossible;
      skyline_.UndoTo(start);
      for (int64_t& weight : weights_) weight -= (weight - kFailureWeight) / 5;
    }
    return Verdict::kNotReached;
  }

  // Long-lived blocks go lowest, by three measures in turn, each blurred by a fifth.
  void ChoosePriorities(uint64_t run) {
    for (int32_t index = 0; index < std::ssize(priority_); ++index) {
      const Block& block = timeline_.blocks[index];
      const SectionRange range = skyline_.piece(index).range;
      const double sections = range.end - range.begin;
      const std::array measures = {
          sections, static_cast<double>(block.upper) - static_cast<double>(block.lower),
          sections * static_cast<double>(block.size)};
      random_ = random_ * 6364136223846793005U + 1442695040888963407U;
      priority_[index] = measures[run % 3] * static_cast<double>(5120 + (random_ >> 54));
    }
    work_ -= std::ssize(priority_);
  }

  // Stretches that no unplaced block joins, the one that has failed most first.
  std::vector<SectionRange> IndependentParts(SectionRange range) const {
    std::vector<SectionRange> parts;
    for (int32_t index = range.begin; index < range.end; ++index) {
      if (skyline_.section(index).unplaced_bytes == 0) continue;
      if (skyline_.section(index).entering == 0) parts.push_back({index, index});
      parts.back().end = index + 1;
    }
    const auto weight = [&](SectionRange part) {
      return *std::max_element(weights_.begin() + part.begin, weights_.begin() + part.end);
    };
    if (parts.size() > 1) {
      std::stable_sort(parts.begin(), parts.end(),
                       [&](SectionRange a, SectionRange b) { return weight(a) > weight(b); });
    }
    return parts;
  }

  // Low where there are few choices and little room to waste, and where the search has failed.
  double Freedom(int32_t index) const {
    const Skyline::Section& section = skyline_.section(index);
    const int64_t slack = capacity_ - section.floor - section.unplaced_bytes;
    const auto choices = static_cast<double>(section.candidates + (slack > 0 ? 1 : 0));
    const double room = 1 + 20 * static_cast<double>(slack) / static_cast<double>(capacity_);
    return choices * room / static_cast<double>(weights_[index]);
  }

  // Only in a valley is it certain that nothing still to come lies lower.
  int32_t TightestValleySection(SectionRange part) const {
    const auto floor = [&](int32_t index) { return skyline_.section(index).floor; };
    int32_t best = -1;
    double least_freedom = 0;
    for (int32_t begin = part.begin, end = begin; begin < part.end; begin = end) {
      while (end < part.end && floor(end) == floor(begin)) ++end;
      if (begin > part.begin && floor(begin - 1) < floor(begin)) continue;
      if (end < part.end && floor(end) < floor(begin)) continue;
      for (int32_t index = begin; index < end; ++index) {
        const double freedom = Freedom(index);
        if (best < 0 || freedom < least_freedom) {
          best = index;
          least_freedom = freedom;
        }
      }
    }
    work_ -= 2 * (part.end - part.begin);
    return best;
  }

  int32_t ChooseBlock(int32_t section) const {
    int32_t best = -1;
    for (const int32_t block : skyline_.blocks_in(section)) {
      const Skyline::Piece& piece = skyline_.piece(block);
      if (piece.placed != 0 || piece.lowest != skyline_.section(section).floor) continue;
      if (piece.support < piece.lowest) return block;  // With nothing to rest on, it must rise.
      if (best < 0 || priority_[block] > priority_[best]) best = block;
    }
    return best;
  }

  bool Holds(bool consistent) {
    if (consistent) return true;
    conflict_ = skyline_.conflict();
    if (conflict_.end - conflict_.begin == 1) weights_[conflict_.begin] += kFailureWeight;
    --failures_left_;
    return false;
  }

  bool SolveParts(SectionRange range) {
    for (const SectionRange part : IndependentParts(range)) {
      if (!SolvePart(part)) return false;
    }
    return true;
  }

  // On failure the caller undoes the changes, and `conflict_` spans the sections to blame.
  bool SolvePart(SectionRange part) {
    std::vector<Exclusion> exclusions;
    while (true) {
      gave_up_ = failures_left_ < 0 || work_ < 0;
      if (gave_up_) return false;
      const int32_t block = ChooseBlock(TightestValleySection(part));
      const Skyline::Piece& piece = skyline_.piece(block);
      Exclusion exclusion{piece.range, piece.range};
      if (piece.support == piece.lowest) {
        const size_t checkpoint = skyline_.checkpoint();
        SectionRange changed;
        if (Holds(skyline_.Place(block, priority_, changed)) && SolveParts(part)) return true;
        skyline_.UndoTo(checkpoint);
        if (gave_up_ || !Intersect(conflict_, changed)) break;
        exclusion.reason = Hull(exclusion.reason, conflict_);
      }
      exclusions.push_back(exclusion);
      if (!Holds(skyline_.RuleOutLowest(block))) break;
    }
    for (auto exclusion = exclusions.rbegin(); exclusion != exclusions.rend(); ++exclusion) {
      if (Intersect(conflict_, exclusion->range)) conflict_ = Hull(conflict_, exclusion->reason);
    }
    return false;
  }

  const Timeline& timeline_;
  int64_t capacity_;
  int64_t& work_;
  Skyline skyline_;
  std::vector<int64_t> weights_;  // By section.
  std::vector<double> priority_;  // By block.
  uint64_t random_ = 1;
  int64_t failures_left_ = 0;
  bool gave_up_ = false;
  SectionRange conflict_;
};

}  // namespace

SearchResult SearchPacking(const Timeline& timeline, int64_t capacity, int64_t& work) {
  bool has_gaps = false;
  for (const Block& block : timeline.blocks) {
    if (block.pinned_offset.value_or(0) + block.size > capacity) return {Verdict::kImpossible};
    has_gaps = has_gaps || !block.gaps.empty();
  }
  if (std::ssize(timeline.blocks) > kMostSearchedBlocks) return {};
  SearchResult result = PackingSearch(timeline, capacity, work).Run();
  // The search does not use gaps, so it proves nothing about blocks that have them.
  if (has_gaps && result.verdict == Verdict::kImpossible) return {};
  return result;
}

}  // namespace lamina
