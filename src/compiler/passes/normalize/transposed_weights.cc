#include "compiler/passes/normalize/transposed_weights.h"

#include <algorithm>

#include "compiler/passes/normalize/constant_folder.h"

namespace lamina {
namespace {

// The integer kernels need constants, so only floats count.
bool TransposesLargeWeights(const Node& node) {
  if (node.op != "Transpose") return false;
  const Value& weights = *node.input(0);
  return weights.is_constant() && weights.constant.size_bytes() > kSmallConstantBytes &&
         IsFloat(weights.dtype);
}

// The cast is one that promotion left dead.
bool ReadsEitherOrder(const Use& use) {
  return ((use.node->op == "MatMul" || use.node->op == "Gemm") && use.input == 1) ||
         (use.node->op == "Cast" && use.node->output()->uses().empty());
}

}  // namespace

bool IsBetterLeftUnfolded(const Node& transpose) {
  if (!TransposesLargeWeights(transpose)) return false;
  const Value& weights = *transpose.input(0);
  // Weights in blocks have no narrow form in the other order.
  if (weights.narrow != nullptr && !weights.narrow->Reshaped(weights.shape).has_value())
    return true;
  // Several constants may be widened from the same codes.
  const bool may_be_shared =
      weights.uses().size() > 1 || weights.narrow != nullptr || IsStorageOnly(weights.dtype);
  const std::vector<Use>& uses = transpose.output()->uses();
  return may_be_shared &&
         PermutationOf(transpose) == LastTwoSwapped(std::max(weights.shape.rank(), 2)) &&
         std::all_of(uses.begin(), uses.end(), ReadsEitherOrder);
}

bool TurnsWeightsOfProducts(const Node& transpose) {
  if (!TransposesLargeWeights(transpose) || PermutationOf(transpose) != IntVector{1, 0})
    return false;
  const std::vector<Use>& uses = transpose.input(0)->uses();
  return std::all_of(uses.begin(), uses.end(), [&](const Use& use) {
    return use.node == &transpose ||
           (ReadsEitherOrder(use) && &use.node->graph() == &transpose.graph());
  });
}

void ReadThroughTranspose(Model& model, Value& weights, Value& turned) {
  for (const Use& use : std::vector<Use>(weights.uses())) {
    Node& product = *use.node;
    Value* back = model.NewValue(weights.name + ":transposed");
    Node* transpose = product.graph().Insert(&product, "Transpose", {&turned}, {back}, {});
    transpose->provenance = PartOf(product, back->name);
    InferNode(*transpose);
    product.SetInput(use.input, back);
  }
}

}  // namespace lamina
