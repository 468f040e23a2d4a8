#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Has `node` read past `inner`, whose work it now includes.
void SkipProducer(Model& model, Node& node, Node& inner) {
  node.SetInput(0, inner.input(0));
  if (inner.output()->uses().empty()) model.Absorb(&node, &inner);
}

bool MovesOnlyUnitAxes(const Shape& shape, const IntVector& permutation) {
  if (!shape.has_rank()) return false;
  IntVector moved = permutation;
  std::erase_if(moved, [&shape](int64_t axis) { return shape[static_cast<int>(axis)] == 1; });
  return std::is_sorted(moved.begin(), moved.end());
}

void SimplifyTranspose(Model& model, Node& node) {
  IntVector permutation = PermutationOf(node);
  if (permutation.empty()) return;
  if (Node* inner = ProducerIf(node.input(0), "Transpose")) {
    const IntVector first = PermutationOf(*inner);
    if (first.size() == permutation.size()) {
      for (int64_t& axis : permutation) axis = first[axis];
      node.attrs.SetInts("perm", permutation);
      SkipProducer(model, node, *inner);
    }
  }
  if (std::is_sorted(permutation.begin(), permutation.end()))
    return Bypass(model, node, node.input(0));
  if (!MovesOnlyUnitAxes(node.input(0)->shape, permutation)) return;
  if (const std::optional<IntVector> target = ReshapeTargetFor(node.output()->shape)) {
    node.SetOp("Reshape");
    node.SetInput(1, IntsConstant(model, node.output()->name + ":shape", *target));
  }
}

bool SameLastTwoDims(const Shape& a, const Shape& b) {
  return a.rank() >= 2 && b.rank() >= 2 &&
         ProvablyEqual(SubShape(a, a.rank() - 2, a.rank()), SubShape(b, b.rank() - 2, b.rank()));
}

// Whether a Reshape's target is Concat(-1, the input's rows, its columns). Shapes do not show that
// for an open count of rows, since a 0 in a target means something else.
bool AsksForLastTwoDims(const Node& merge) {
  const Node* target = ProducerIf(merge.input(1), "Concat");
  const Shape& merged = merge.output()->shape;
  if (target == nullptr || target->input_count() != 3 || merged.rank() != 3) return false;
  const Node* rows = ProducerIf(target->input(1), "Slice");
  const Node* sizes = rows != nullptr ? ProducerIf(rows->input(0), "Shape") : nullptr;
  return sizes != nullptr && sizes->input(0) == merge.input(0) && !sizes->attrs.Has("end") &&
         ScalarOf(target->input(0)) == -1 && ScalarOf(rows->input(1)) == -2 &&
         ScalarOf(rows->input(2)) == -1 && merge.input(0)->shape.rank() >= 2 &&
         ProvablyEqual(merge.input(0)->shape.back(), merged[2]);
}

// PyTorch's newer exporter swaps the last two axes by merging the others, and splitting them again.
void RecognizeMatrixTranspose(Model& model, Node& split) {
  Node* swap = ExclusiveProducerIf(split.input(0), "Transpose", split);
  Node* merge = swap != nullptr ? ExclusiveProducerIf(swap->input(0), "Reshape", *swap) : nullptr;
  if (merge == nullptr) return;
  Value* source = merge->input(0);
  if (!(SameLastTwoDims(source->shape, merge->output()->shape) || AsksForLastTwoDims(*merge)) ||
      PermutationOf(*swap) != LastTwoSwapped(merge->output()->shape.rank())) {
    return;
  }
  const IntVector permutation = LastTwoSwapped(source->shape.rank());
  if (!ProvablyEqual(Permuted(source->shape, permutation), split.output()->shape)) return;
  FuseGroup(model, {merge, swap, &split}, split, *swap, "Transpose", {source},
            {{"perm", permutation}});
}

void SimplifyView(Model& model, Node& node) {
  Node* inner = node.input(0)->producer();
  if (inner == nullptr || inner->def == nullptr || !inner->def->is_view || inner->op == "Dropout")
    return;
  if (ProvablyEqual(inner->input(0)->shape, node.output()->shape)) {
    return Bypass(model, node, inner->input(0));
  }
  if (const std::optional<IntVector> target = ReshapeTargetFor(node.output()->shape)) {
    node.SetOp("Reshape");
    node.SetInputs({inner->input(0), IntsConstant(model, node.output()->name + ":shape", *target)});
  }
}

// An operand need not be expanded to a shape that the others already give the result.
void BroadcastExpandedConstants(Model& model, Node& node) {
  constexpr std::string_view kOps[] = {"Add", "Sub", "Mul", "Div",   "Pow", "Min",
                                       "Max", "Sum", "And", "Where", "Or",  fused::kElementwise};
  if (std::count(std::begin(kOps), std::end(kOps), node.op) == 0) return;
  for (int index = 0; index < node.input_count(); ++index) {
    Node* expand = ProducerIf(node.input(index), "Expand");
    if (expand == nullptr || !expand->input(0)->is_constant()) continue;
    Shape shape = expand->input(0)->shape;
    for (int other = 0; other < node.input_count(); ++other) {
      if (other != index) shape = Broadcast(shape, node.input(other)->shape);
    }
    if (!shape.is_static() || shape != node.output()->shape) continue;
    node.SetInput(index, expand->input(0));
    if (expand->output()->uses().empty()) model.Drop(expand, "folded");
  }
}

bool IsLayoutChange(const Node* node) {
  return node != nullptr && node->op == "Transpose" && !node->provenance.cause.empty();
}

// One that undoes a transpose of the model's own is better gone.
bool IsNeededLayoutChange(const Node& node) {
  const Node* inner = ProducerIf(node.input(0), "Transpose");
  return IsLayoutChange(&node) && (inner == nullptr || IsLayoutChange(inner));
}

void SimplifyMoves(Model& model, bool keep_layout_changes) {
  model.ForEachNode([&](Node& node) {
    if (keep_layout_changes && IsNeededLayoutChange(node)) return;
    BroadcastExpandedConstants(model, node);
    if (node.op == "Reshape") RecognizeMatrixTranspose(model, node);
    if (node.op == "Transpose") {
      SimplifyTranspose(model, node);
    } else if (node.def != nullptr && node.def->is_view && node.op != "Dropout") {
      SimplifyView(model, node);
    }
  });
  RemoveDeadNodes(model, "alias");
}

}  // namespace

void SimplifyMovement(Model& model) { SimplifyMoves(model, false); }
void SimplifyOwnMovement(Model& model) { SimplifyMoves(model, true); }

}  // namespace lamina
