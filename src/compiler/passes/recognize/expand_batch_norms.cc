#include <cmath>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"

namespace lamina {
namespace {

bool HasFixedStatistics(const Node& norm) {
  for (int index = 1; index < norm.input_count(); ++index) {
    if (!norm.input(index)->is_constant() || norm.input(index)->shape.rank() != 1) return false;
  }
  return norm.outputs().size() == 1 && !norm.attrs.Flag("training_mode");
}

// As a multiplication and an addition, it can fold into a convolution or join an elementwise chain.
void ExpandBatchNorm(Model& model, Node& norm) {
  Value* x = norm.input(0);
  if (x->dtype != DType::kFloat32 || x->shape.rank() < 2 || !HasFixedStatistics(norm)) return;
  Shape per_channel = FilledShape(x->shape.rank() - 1, 1);
  per_channel[0] = norm.input(1)->shape[0];
  Value* factors = FloatConstant(model, norm.output()->name + ":scale", per_channel, 0);
  Value* shifts = FloatConstant(model, norm.output()->name + ":shift", per_channel, 0);

  const TensorView scale = norm.input(1)->view();
  const TensorView bias = norm.input(2)->view();
  const TensorView mean = norm.input(3)->view();
  const TensorView variance = norm.input(4)->view();
  const double epsilon = norm.attrs.Float("epsilon", 1e-5F);
  for (int64_t channel = 0; channel < per_channel[0]; ++channel) {
    const double factor = scale.DoubleAt(channel) / std::sqrt(variance.DoubleAt(channel) + epsilon);
    const double shift = bias.DoubleAt(channel) - mean.DoubleAt(channel) * factor;
    factors->constant.values<float>()[channel] = static_cast<float>(factor);
    shifts->constant.values<float>()[channel] = static_cast<float>(shift);
  }
  norm.SetOp("Mul");
  norm.SetInputs({x, factors});
  AppendStage(model, norm, "Add", {shifts});
}

}  // namespace

void ExpandBatchNorms(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (node.op == "BatchNormalization") ExpandBatchNorm(model, node);
  });
}

}  // namespace lamina
