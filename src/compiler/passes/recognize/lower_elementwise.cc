#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/recognize/activation_of.h"
#include "compiler/rewrite.h"
#include "ops/elementwise_program.h"
#include "ops/fused.h"

namespace lamina {
namespace {

struct StepOfOp {
  std::string_view op;
  StepKind kind;
};

constexpr StepOfOp kStepsOfOps[] = {
    {"Add", StepKind::kAdd}, {"Sum", StepKind::kAdd},     {"Sub", StepKind::kSub},
    {"Mul", StepKind::kMul}, {"Div", StepKind::kDiv},     {"Min", StepKind::kMin},
    {"Max", StepKind::kMax}, {"PRelu", StepKind::kPRelu}, {"Neg", StepKind::kNeg},
    {"Abs", StepKind::kAbs}, {"Sqrt", StepKind::kSqrt},   {"Reciprocal", StepKind::kReciprocal},
    {"Exp", StepKind::kExp}, {"Log", StepKind::kLog},     {"Erf", StepKind::kErf},
};

void BecomeElementwise(Node& node, const std::vector<Value*>& inputs,
                       const std::vector<ElementwiseStep>& steps) {
  ElementwiseProgram program;
  for (const ElementwiseStep& step : steps) program.Append(step);
  node.SetOp(fused::kElementwise);
  node.SetInputs(inputs);
  program.Write(node.attrs);
}

// A power of 0.5 is no Sqrt, from which it differs at -infinity and -0.
void LowerPower(Node& node) {
  Value* base = node.input(0);
  const std::optional<double> exponent = ScalarOf(node.input(1));
  if (node.input(1)->shape.rank() > base->shape.rank()) return;
  if (exponent == -1) BecomeElementwise(node, {base}, {{StepKind::kReciprocal}});
  if (exponent == 2) BecomeElementwise(node, {base}, {{StepKind::kMul, 0, 0}});
  if (exponent == 3)
    BecomeElementwise(node, {base}, {{StepKind::kMul, 0, 0}, {StepKind::kMul, 1, 0}});
}

void LowerElementwiseNode(Node& node) {
  if (const std::optional<Activation> activation = ActivationOf(node)) {
    return BecomeElementwise(node, {node.input(0)},
                             {{.kind = StepKind::kActivate, .activation = *activation}});
  }
  if (node.op == "Pow") return LowerPower(node);
  const auto* entry =
      std::find_if(std::begin(kStepsOfOps), std::end(kStepsOfOps),
                   [&node](const StepOfOp& candidate) { return candidate.op == node.op; });
  if (entry == std::end(kStepsOfOps)) return;
  const ElementwiseStep first{entry->kind};
  if (!first.is_binary()) return BecomeElementwise(node, node.inputs(), {first});

  const int count = node.input_count();
  if (count < 2 || count > ElementwiseProgram::kMaxInputs) return;
  std::vector<ElementwiseStep> steps = {{entry->kind, 0, 1}};
  for (int input = 2; input < count; ++input)
    steps.push_back({entry->kind, count + input - 2, input});
  BecomeElementwise(node, node.inputs(), steps);
}

}  // namespace

void LowerElementwise(Model& model) {
  model.ForEachNode([](Node& node) {
    if (node.outputs().size() == 1 && node.output()->dtype == DType::kFloat32)
      LowerElementwiseNode(node);
  });
}

}  // namespace lamina
