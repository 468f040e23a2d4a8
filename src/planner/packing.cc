#include "planner/packing.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/checked.h"
#include "base/stop_signal.h"
#include "planner/exact_search.h"
#include "planner/greedy.h"

namespace lamina {
namespace {

struct GreedyMethod {
  GreedyOrder order;
  Fit fit;
};

// The ones that most often win come first, in case the work runs out.
constexpr GreedyMethod kGreedyMethods[] = {
    {GreedyOrder::kSizeThenStart, Fit::kLowestHole},
    {GreedyOrder::kSize, Fit::kSmallestHole},
    {GreedyOrder::kSizeThenLifetime, Fit::kLowestHole},
    {GreedyOrder::kArea, Fit::kLowestHole},
    {GreedyOrder::kLoad, Fit::kLowestHole},
    {GreedyOrder::kSizeThenStart, Fit::kSmallestHole},
    {GreedyOrder::kLifetime, Fit::kLowestHole},
    {GreedyOrder::kStart, Fit::kLowestHole},
};

// No offset can pass the sum of all sizes, so within this limit no arithmetic on them overflows.
void ValidateBlocks(std::span<const Block> blocks) {
  int64_t total = 0;
  for (const Block& block : blocks) {
    ValidateBlock(block);
    total = CheckedAdd(CheckedAdd(total, block.size), block.alignment);
    total = CheckedAdd(total, block.pinned_offset.value_or(0));
  }
  CheckedMul(total, 4);
}

// Every height that matters is a multiple of this.
int64_t CommonUnit(std::span<const Block> blocks) {
  int64_t unit = 0;
  for (const Block& block : blocks) {
    unit = std::gcd(std::gcd(unit, block.size), block.pinned_offset.value_or(0));
    if (block.alignment > 1) unit = std::gcd(unit, block.alignment);
  }
  return std::max<int64_t>(unit, 1);
}

class Packer {
 public:
  Packer(std::span<const Block> blocks, const PackOptions& options)
      : timeline_(blocks), options_(options) {
    for (const int64_t load : timeline_.loads)
      best_.lower_bound = std::max(best_.lower_bound, load);
    best_.height = std::numeric_limits<int64_t>::max();
  }

  Packing Run() {
    const int64_t goal = std::max(best_.lower_bound, options_.capacity.value_or(0));
    int64_t work = options_.greedy_work;
    for (const GreedyMethod& method : kGreedyMethods) {
      Offer(PackGreedily(timeline_, SortBlocks(timeline_, method.order), method.fit, work));
      if (best_.height <= goal || work <= 0) break;
    }
    if (!options_.capacity) {
      SearchForLowest();
    } else if (*options_.capacity < best_.lower_bound) {
      best_.verdict = Verdict::kImpossible;
    } else if (*options_.capacity < best_.height) {
      work = options_.search_work;
      best_.verdict = Search(*options_.capacity, work);
    }
    return std::move(best_);
  }

 private:
  void Offer(std::vector<int64_t> offsets) {
    const int64_t height = PackingHeight(timeline_.blocks, offsets);
    if (height >= best_.height) return;
    best_.offsets = std::move(offsets);
    best_.height = height;
  }

  Verdict Search(int64_t capacity, int64_t& work) {
    SearchResult result = SearchPacking(timeline_, capacity, work);
    if (result.verdict == Verdict::kFits) Offer(std::move(result.offsets));
    return result.verdict;
  }

  // The lower bound first, since it is nearly always within reach; then bisection. Each attempt may
  // use a third of the work that is left.
  void SearchForLowest() {
    constexpr int kMostAttempts = 12;
    int64_t work = options_.search_work;
    const int64_t unit = CommonUnit(timeline_.blocks);
    int64_t lowest_hope = best_.lower_bound;
    for (int attempt = 0; attempt < kMostAttempts && lowest_hope < best_.height; ++attempt) {
      const int64_t capacity =
          attempt == 0 ? lowest_hope : std::midpoint(lowest_hope, best_.height - 1) / unit * unit;
      int64_t share = work / 3;
      work -= share;
      if (Search(capacity, share) != Verdict::kFits) lowest_hope = capacity + unit;
      work += share;
      if (work <= 0) break;
    }
  }

  Timeline timeline_;
  PackOptions options_;
  Packing best_;
};

}  // namespace

void ValidateBlock(const Block& block) {
  if (block.upper < block.lower) {
    ThrowInvalid("its life ends at {}, before it starts at {}", block.upper, block.lower);
  }
  if (block.size < 0) ThrowInvalid("its size, {}, is negative", block.size);
  if (block.alignment < 1) ThrowInvalid("its alignment, {}, must be at least 1", block.alignment);
  const int64_t offset = block.pinned_offset.value_or(0);
  if (offset < 0 || offset % block.alignment != 0) {
    ThrowInvalid("its offset, {}, is negative or not a multiple of its alignment", offset);
  }
  int64_t earliest = block.lower;
  for (const TimeSpan gap : block.gaps) {
    if (gap.lower < earliest || gap.upper < gap.lower || gap.upper > block.upper) {
      ThrowInvalid("its gaps must be in order, apart, and inside its lifetime");
    }
    earliest = gap.upper;
  }
}

Packing Pack(std::span<const Block> blocks, const PackOptions& options) {
  PollStop();
  ValidateBlocks(blocks);
  return Packer(blocks, options).Run();
}

}  // namespace lamina
