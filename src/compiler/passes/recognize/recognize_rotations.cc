// PyTorch's rotary embedding: x * cos + Concat(-x[..., half:], x[..., :half]) * sin.

#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// The tensor of which `half` is the first (0) or second (1) half along the last axis, or null.
Value* WholeOfHalf(const Value* half, int which) {
  const Node* node = half->producer();
  if (node == nullptr || (node->op != "Slice" && node->op != "Split")) return nullptr;
  Value* whole = node->input(0);
  if (whole->shape.rank() != 4 || half->shape.rank() != 4 || half->shape[3] <= 0 ||
      whole->shape[3] != 2 * half->shape[3]) {
    return nullptr;
  }
  if (node->op == "Split") {
    return node->outputs().size() == 2 && node->output(which) == half ? whole : nullptr;
  }
  const std::optional<IntVector> starts = ListOperand(*node, "starts", 1);
  const std::optional<IntVector> steps = ListOperand(*node, "steps", 4);
  // With one axis sliced, that is the last, since its size has changed.
  if (!starts || starts->size() != 1 || !steps || (!steps->empty() && (*steps)[0] != 1)) {
    return nullptr;
  }
  const int64_t start = (*starts)[0] < 0 ? (*starts)[0] + whole->shape[3] : (*starts)[0];
  return start == which * half->shape[3] ? whole : nullptr;
}

// It must not make the result larger than `x`. Exporters compute a table's length apart from x's.
bool IsTableFor(const Value& table, const Value& x) {
  const int rank = table.shape.rank();
  if (rank < 1 || rank > 4 || table.shape.back() != x.shape[3]) return false;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t size = x.shape[axis + 4 - rank];
    if (table.shape[axis] != 1 && IsKnown(size) && table.shape[axis] != size) return false;
  }
  return true;
}

void TryFuseRotation(Model& model, Node& swap) {
  Node* negation = swap.input_count() == 2 ? ProducerIf(swap.input(0), "Neg") : nullptr;
  Node* by_sines = SoleUserIf(swap.output(), "Mul");
  Node* sum = by_sines != nullptr ? SoleUserIf(by_sines->output(), "Add") : nullptr;
  if (negation == nullptr || sum == nullptr) return;
  Node* by_cosines = ProducerIf(OtherInput(*sum, by_sines->output()), "Mul");
  Value* x = WholeOfHalf(swap.input(1), 0);
  if (x == nullptr || by_cosines == nullptr || WholeOfHalf(negation->input(0), 1) != x ||
      x->dtype != DType::kFloat32 || swap.output()->shape[3] != x->shape[3] ||
      std::count(by_cosines->inputs().begin(), by_cosines->inputs().end(), x) != 1) {
    return;
  }
  const std::vector<Value*> inputs = {x, OtherInput(*by_cosines, x),
                                      OtherInput(*by_sines, swap.output())};
  const std::vector<Node*> nodes = {swap.input(1)->producer(),
                                    negation->input(0)->producer(),
                                    negation,
                                    &swap,
                                    by_sines,
                                    by_cosines,
                                    sum};
  if (IsTableFor(*inputs[1], *x) && IsTableFor(*inputs[2], *x) &&
      IsClosedGroup(nodes, *sum, inputs)) {
    FuseGroup(model, nodes, *sum, *sum, fused::kRotateHalves, inputs, {});
  }
}

}  // namespace

void RecognizeRotations(Model& model) {
  if (model.exact) return;
  model.ForEachNode([&](Node& node) {
    if (node.op == "Concat") TryFuseRotation(model, node);
  });
}

}  // namespace lamina
