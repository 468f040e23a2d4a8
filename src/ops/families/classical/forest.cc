#include "ops/forms/forest.h"

#include "ops/families/families.h"
#include "ops/operands.h"

namespace lamina {
namespace {

// Once this has passed, a walk ends, and stays inside the operands.
template <typename Index>
void CheckForest(const Operation& op) {
  const int64_t features = DimOf(op.input(0).shape, 1);
  const int64_t node_count = op.input(1).shape[0];
  const int64_t vote_count = op.input(3).count();
  const auto check_link = [&](int64_t link, int64_t node_limit) {
    if (link >= node_limit || link <= LeafLink(vote_count)) ThrowInvalid("a tree has a bad link");
  };
  for (int64_t index = 0; index < node_count; ++index) {
    const Index* node = op.input(1).as<Index>() + index * kForestColumns;
    const int64_t feature = node[kForestTest] / kOutcomeSets;
    if (node[kForestTest] < 0) ThrowInvalid("a tree reads a negative feature");
    if (IsKnown(features) && feature >= features) {
      ThrowInvalid("a tree reads feature {}, but the input has only {}", feature, features);
    }
    check_link(node[kForestFalseLink], index);
    check_link(node[kForestTrueLink], index);
  }
  for (const Index root : std::span(op.input(2).as<Index>(), op.input(2).count())) {
    check_link(root, node_count);
  }
  const int64_t targets = DimOf(op.input(5).shape, 0);
  for (int64_t index = 0; index < vote_count; ++index) {
    const Index vote = op.input(3).as<Index>()[index];
    if (vote < 0 || (IsKnown(targets) && vote / 2 >= targets)) {
      ThrowInvalid("a leaf votes for target {}, but there are {}", vote / 2, targets);
    }
    if (vote % 2 != 0 && index + 1 == vote_count) ThrowInvalid("the last leaf has no end");
  }
}

void InferForest(const Operation& op) {
  const DType dtype = op.input(0).dtype;
  RequireType(op, 0, {DType::kFloat32, DType::kFloat64});
  RequireRank(op, 0, 2);
  for (const int input : {1, 2, 3}) {
    RequireType(op, input, {dtype == DType::kFloat32 ? DType::kInt32 : DType::kInt64});
  }
  for (const int input : {4, 5}) RequireSameType(op, input);
  RequireShape(op, 1, {kUnknownDim, kForestColumns});
  for (const int input : {2, 3, 4, 5}) RequireRank(op, input, 1);
  RequireShape(op, 4, op.input(3).shape);
  ReadAggregate(op);

  // Trees that cannot be checked leave the shape open, so that they are checked when they run.
  op.output(0).dtype = dtype;
  if (!IsReadable(op, 1) || !IsReadable(op, 2) || !IsReadable(op, 3)) return;
  DispatchFloat(dtype, [&]<typename T>(T) { CheckForest<typename Forest<T>::Index>(op); });
  op.output(0).shape = {DimOf(op.input(0).shape, 0), DimOf(op.input(5).shape, 0)};
}

void RunForest(const Operation& op, Workspace) {
  DispatchFloat(op.input(0).dtype, [&]<typename T>(T) {
    const Forest<T> forest(op);
    for (int64_t index = 0; index < op.input(0).shape[0]; ++index) {
      const T* row = op.input(0).as<T>() + index * op.input(0).shape[1];
      T* scores = op.output(0).as<T>() + index * op.output(0).shape[1];
      forest.Start(scores);
      for (auto link : forest.roots()) {
        while (link >= 0) link = forest.Next(link, row);
        forest.Vote(link, scores);
      }
      forest.Finish(scores);
    }
  });
}

// A comparison for each level of a balanced tree, and a sum for its leaf.
double ForestFlops(const Operation& op) {
  const auto trees = static_cast<double>(op.input(2).count());
  const auto nodes = static_cast<double>(op.input(1).shape[0]);
  const double depth = std::log2(1 + nodes / std::max(trees, 1.0));
  return static_cast<double>(op.input(0).shape[0]) * trees * (depth + 1);
}

constexpr OpDef kForestOps[] = {
    {.name = kForestOp,
     .inputs = {6, 6},
     .attributes = "aggregate_function",
     .infer = InferForest,
     .shape_inputs = {1, 2, 3},
     .run = RunForest,
     .flops = ForestFlops},
};

}  // namespace

Aggregate ReadAggregate(const Operation& op) {
  return static_cast<Aggregate>(
      ReadChoice(op, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"}));
}

Family<OpDef> ForestOps() { return kFamilyOf<kForestOps>; }

}  // namespace lamina
