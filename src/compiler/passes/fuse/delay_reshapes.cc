#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/forms/blocks.h"
#include "ops/fused.h"

// Several exporters flatten a linear layer's input to a matrix, and restore its shape straight
// after the product, before the activation or the residual.
namespace lamina {
namespace {

// Enough for a bias, a residual and an activation, which is all that a product takes.
constexpr int kMostStepsPassed = 3;

bool SwapWithUser(Model& model, Node& view) {
  Value* flat = view.input(0);
  Value* shaped = view.output();
  Node* step = SoleUserIf(shaped, fused::kElementwise);
  const std::optional<IntVector> flat_target = ReshapeTargetFor(flat->shape);
  if (step == nullptr || !flat_target || !ProvablyEqual(step->output()->shape, shaped->shape))
    return false;
  const auto is_whole = [shaped](const Value* input) {
    return ProvablyEqual(input->shape, shaped->shape);
  };
  const auto can_follow = [&](const Value* input) {
    return is_whole(input) || (input->shape.has_rank() && input->shape.rank() <= 1);
  };
  if (!std::all_of(step->inputs().begin(), step->inputs().end(), can_follow)) return false;

  for (int index = 0; index < step->input_count(); ++index) {
    Value* input = step->input(index);
    if (input == shaped) {
      step->SetInput(index, flat);
    } else if (is_whole(input)) {
      const std::string name = input->name + ":flat";
      Value* flattened = Emit(model, *step, name, "Reshape",
                              {input, IntsConstant(model, name + ":shape", *flat_target)});
      flattened->shape = flat->shape;
      step->SetInput(index, flattened);
    }
  }
  Value* result = step->output();
  Value* flat_result = model.NewValue(result->name + ":flat", result->dtype, flat->shape);
  step->SetOutputs({flat_result});
  view.SetInput(0, flat_result);
  view.SetOutputs({result});
  view.graph().MoveBefore(&view, step);
  view.graph().MoveBefore(step, &view);
  return true;
}

}  // namespace

void DelayReshapes(Model& model) {
  model.ForEachNode([&](Node& product) {
    const bool multiplies = product.op == fused::kMatMul || product.op == fused::kBlockMatMul;
    Node* view = multiplies ? SoleUserIf(product.output(), "Reshape") : nullptr;
    if (view == nullptr || view->output()->shape.rank() < 2 ||
        !ProvablyEqual(view->output()->shape.back(), product.output()->shape.back())) {
      return;
    }
    for (int passed = 0; passed < kMostStepsPassed; ++passed) {
      if (!SwapWithUser(model, *view)) break;
    }
  });
}

}  // namespace lamina
