#include <cfloat>
#include <cmath>

#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/passes/numerics/exact_readers.h"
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

// As elementwise steps, it can fold into a convolution or join a chain.
bool ExpandBatchNorm(Model& model, const ExactReaders& readers, Node& norm) {
  const auto decline = [&](std::string reason) {
    return model.Decline(norm, "fold a batch norm", std::move(reason));
  };
  Value* x = norm.input(0);
  if (x->dtype != DType::kFloat32) return decline("it is not in float32");
  if (x->shape.rank() < 2) return decline("its input is not known to have channels");
  if (!HasFixedStatistics(norm)) return decline("its statistics are not one constant per channel");
  Shape per_channel = FilledShape(x->shape.rank() - 1, 1);
  per_channel[0] = norm.input(1)->shape[0];
  const auto constant = [&](std::string_view role, FunctionRef<double(int64_t)> of_channel) {
    Value* made =
        FloatConstant(model, fmt::format("{}:{}", norm.output()->name, role), per_channel, 0);
    int64_t channel = 0;
    for (float& value : made->constant.values<float>())
      value = static_cast<float>(of_channel(channel++));
    return made;
  };

  const TensorView scale = norm.input(1)->view();
  const TensorView bias = norm.input(2)->view();
  const TensorView mean = norm.input(3)->view();
  const TensorView variance = norm.input(4)->view();
  const double epsilon = norm.attrs.Float("epsilon", 1e-5F);
  const auto factor = [&](int64_t channel) {
    return scale.DoubleAt(channel) / std::sqrt(variance.DoubleAt(channel) + epsilon);
  };
  // The mean may join the shift unless that would overflow, or x = mean must give the bias exactly.
  bool centres_first = readers.Of(*norm.output()).is_direct();
  for (int64_t channel = 0; channel < per_channel[0]; ++channel) {
    if (std::isfinite(factor(channel)) && std::abs(factor(channel)) > FLT_MAX) {
      return decline("its scale over its deviation overflows");
    }
    centres_first =
        centres_first || !(std::abs(mean.DoubleAt(channel) * factor(channel)) <= kModerate);
  }

  Value* factors = constant("scale", factor);
  Value* shifts = constant("shift", [&](int64_t channel) {
    return bias.DoubleAt(channel) - (centres_first ? 0 : mean.DoubleAt(channel) * factor(channel));
  });
  Value* first = centres_first
                     ? constant("mean", [&](int64_t channel) { return mean.DoubleAt(channel); })
                     : factors;
  norm.SetOp(centres_first ? "Sub" : "Mul");
  norm.SetInputs({x, first});
  AppendStage(model, norm, "Add", {shifts});
  if (centres_first) AppendStage(model, norm, "Mul", {factors});
  return true;
}

}  // namespace

void ExpandBatchNorms(Model& model) {
  const ExactReaders readers(model);
  model.ForEachNode([&](Node& node) {
    if (node.op == "BatchNormalization") ExpandBatchNorm(model, readers, node);
  });
}

}  // namespace lamina
