#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/restate/restatements.h"

namespace lamina {
namespace {

const Restatement* FindRestatement(std::string_view op) {
  for (const std::span<const Restatement> family :
       {RestatedArithmetic(), RestatedNorms(), RestatedProducts(), RestatedWindows()}) {
    for (const Restatement& restatement : family) {
      if (restatement.op == op) return &restatement;
    }
  }
  return nullptr;
}

// An empty tensor costs nothing, and its operator's rules for it are best left as they are.
bool HasOrdinaryOperands(const Node& node) {
  const auto is_ordinary = [](const Value* value) {
    const Shape& shape = value->shape;
    return shape.has_rank() && std::find(shape.begin(), shape.end(), 0) == shape.end();
  };
  const auto has_rank = [](const Value* value) {
    return value == nullptr || value->shape.has_rank();
  };
  return std::all_of(node.inputs().begin(), node.inputs().end(), has_rank) &&
         is_ordinary(node.input(0)) &&
         std::all_of(node.outputs().begin(), node.outputs().end(), is_ordinary);
}

bool Restate(Model& model, Node& node) {
  const Restatement* restatement = FindRestatement(node.op);
  if (restatement == nullptr || !HasOrdinaryOperands(node)) return false;
  Expansion steps(model, node, Expansion::kInferNow);
  if (!restatement->write(steps)) return false;
  for (Node* added : steps.Finish()) Restate(model, *added);
  return true;
}

}  // namespace

bool Conclude(Expansion& steps, Value* result) {
  steps.SetOutput(0, result);
  return true;
}

Value* ReshapeTo(Expansion& steps, Value* tensor, Value* sizes) {
  return steps.Add("Reshape", {tensor, sizes}, {{"allowzero", int64_t{1}}});
}

Value* JoinSizes(Expansion& steps, const std::vector<Value*>& parts) {
  return steps.Add("Concat", parts, {{"axis", int64_t{0}}});
}

bool RestateOperators(Model& model) {
  bool changed = false;
  model.ForEachNode([&](Node& node) { changed |= Restate(model, node); });
  return changed;
}

}  // namespace lamina
