#include "planner/packing.h"

#include "base/checked.h"
#include "planner/check_packing.h"
#include "planner/greedy.h"

namespace lamina {

Packing Pack(std::span<const Block> blocks, const PackOptions& options) {
  const Timeline timeline(blocks);
  Packing best;
  for (const int64_t load : timeline.loads) best.lower_bound = std::max(best.lower_bound, load);
  const int64_t goal = std::max(best.lower_bound, options.capacity.value_or(0));
  int64_t work = options.greedy_work;
  for (const GreedyOrder order : {GreedyOrder::kSize, GreedyOrder::kLoad, GreedyOrder::kArea,
                                  GreedyOrder::kLifetime, GreedyOrder::kStart}) {
    std::vector<int64_t> offsets = PackFirstFit(timeline, SortBlocks(timeline, order), work);
    const int64_t height = PackingHeight(blocks, offsets);
    if (order == GreedyOrder::kSize || height < best.height) {
      best.offsets = std::move(offsets);
      best.height = height;
    }
    if (best.height <= goal || work <= 0) break;
  }
  best.capacity_impossible = options.capacity && *options.capacity < best.lower_bound;
  CheckPacking(blocks, best.offsets, best.height,
               [](size_t block) { return std::to_string(block); });
  return best;
}

}  // namespace lamina
