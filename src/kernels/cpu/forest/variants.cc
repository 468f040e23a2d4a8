#include <array>

#include "kernels/cpu/families.h"
#include "kernels/cpu/shares.h"
#include "kernels/estimates.h"
#include "ops/forms/forest.h"

namespace lamina::cpu {
namespace {

// One walk is a chain of dependent loads. This many at once keep the core busy meanwhile.
constexpr int kTreesInStep = 8;
// The rows that pass through those trees while their nodes are in the cache.
constexpr int64_t kRowsPerVisit = 256;

// A walk that has reached its leaf repeats node 0 and ignores the result, so the only branch that
// depends on the data is the one that ends all of them. Votes are added in the order of the trees.
template <typename T>
void WalkInStep(const Forest<T>& forest, std::span<const typename Forest<T>::Index> roots,
                const T* row, T* scores) {
  using Index = typename Forest<T>::Index;
  std::array<Index, kTreesInStep> links;
  Index all_ended = -1;  // In its sign.
  for (size_t lane = 0; lane < kTreesInStep; ++lane) {
    links[lane] = lane < roots.size() ? roots[lane] : Index{kSilentLeaf};
    all_ended &= links[lane];
  }
  while (all_ended >= 0) {
    all_ended = -1;
#pragma GCC unroll 8
    for (Index& link : links) {
      const Index ended = link >> (8 * sizeof(Index) - 1);
      link = (link & ended) | (forest.Next(link & ~ended, row) & ~ended);
      all_ended &= link;
    }
  }
  for (const Index leaf : links) forest.Vote(leaf, scores);
}

template <typename T>
void WalkRows(const Operation& op, int64_t begin, int64_t end) {
  const Forest<T> forest(op);
  const T* rows = op.input(0).as<T>();
  T* scores = op.output(0).as<T>();
  const int64_t features = op.input(0).shape[1];
  const int64_t targets = op.output(0).shape[1];
  for (int64_t row = begin; row < end; ++row) forest.Start(scores + row * targets);
  for (size_t tree = 0; tree < forest.roots().size(); tree += kTreesInStep) {
    for (int64_t row = begin; row < end; ++row) {
      WalkInStep(forest, forest.roots().subspan(tree), rows + row * features,
                 scores + row * targets);
    }
  }
  for (int64_t row = begin; row < end; ++row) forest.Finish(scores + row * targets);
}

class ForestKernel final : public Kernel {
 public:
  ForestKernel(const Operation& /*op*/, const PrepareOptions& /*options*/) {}

  void Run(const Operation& op, const RunContext& context) const override {
    constexpr int64_t kElementsPerWalk = 32;
    const auto walk = op.input(0).dtype == DType::kFloat32 ? WalkRows<float> : WalkRows<double>;
    ForEachShare(context.pool, op.input(0).shape[0],
                 MinShareItems(op.input(2).count() * kElementsPerWalk), 1,
                 [&](int64_t begin, int64_t end, int) {
                   for (; begin < end; begin += kRowsPerVisit) {
                     walk(op, begin, std::min(end, begin + kRowsPerVisit));
                   }
                 });
  }
};

// With fewer trees, most lanes would idle.
bool FillsLanes(const Operation& op) {
  return op.input(2).shape.is_static() && op.input(2).count() >= kTreesInStep / 2;
}

double ForestNs(const Operation& op, Processor /*processor*/) {
  constexpr double kNsPerLevel = 2;
  return kNsPerLevel * TypicalFlops(op);
}

constexpr Variant kForestVariants[] = {
    {.id = "forest.in_step",
     .op = kForestOp,
     .applies = FillsLanes,
     .estimate_ns = ForestNs,
     .prepare = Prepare<ForestKernel>},
};

}  // namespace

Family<Variant> ForestVariants() { return kFamilyOf<kForestVariants>; }

}  // namespace lamina::cpu
