#include "ops/forms/forest.h"

#include <gtest/gtest.h>

#include "kernels/variant_check.h"

namespace lamina {
namespace {

// Nodes link to any earlier node or leaf, so walks differ widely in length. Features and thresholds
// are small whole numbers or NaN, so that every outcome occurs.
template <typename T>
VariantCase RandomForestCase(CaseRandom& random) {
  using Index = typename Forest<T>::Index;
  const int64_t features = random.Int(1, 5);
  const int64_t targets = random.Int(1, 3);
  const int64_t node_count = random.Int(0, 60);
  const int64_t vote_count = random.Int(1, 20);
  const auto link_below = [&](int64_t limit) {
    return static_cast<Index>(random.Int(LeafLink(vote_count - 1), limit - 1));
  };
  Tensor nodes = Tensor::Uninitialized(DTypeOf<Index>(), {node_count, kForestColumns});
  for (int64_t index = 0; index < node_count; ++index) {
    Index* node = &nodes.values<Index>()[index * kForestColumns];
    node[kForestTest] = static_cast<Index>(random.Int(0, features * kOutcomeSets - 1));
    node[kForestThreshold] = std::bit_cast<Index>(static_cast<T>(random.Int(-1, 1)));
    node[kForestFalseLink] = link_below(index);
    node[kForestTrueLink] = link_below(index);
  }
  Tensor roots = Tensor::Uninitialized(DTypeOf<Index>(), {random.Int(4, 30)});
  for (Index& root : roots.values<Index>()) root = link_below(node_count);
  Tensor votes = random.Integers(DTypeOf<Index>(), {vote_count}, 0, 2 * targets - 1);
  votes.values<Index>().back() = 0;
  Tensor rows = random.Integers(DTypeOf<T>(), {random.Pick({1, 7, 600}), features}, -2, 2);
  for (T& value : rows.values<T>()) value = random.OneIn(8) ? NAN : value;

  return {.op = kForestOp,
          .attributes = {{"aggregate_function", random.Pick({"SUM", "AVERAGE", "MIN", "MAX"})}},
          .inputs = {rows, nodes, roots, votes, random.Integers(DTypeOf<T>(), {vote_count}, -9, 9),
                     random.Integers(DTypeOf<T>(), {targets}, -9, 9)},
          .constants = {1, 2, 3, 4, 5},
          .tolerance = 0,
          .needs_dynamic_variant = true};
}

TEST(ForestVariants, MatchTheReference) {
  CaseRandom random(1);
  for (int trial = 0; trial < 12; ++trial) {
    CheckVariants(RandomForestCase<float>(random));
    CheckVariants(RandomForestCase<double>(random));
  }
}

}  // namespace
}  // namespace lamina
