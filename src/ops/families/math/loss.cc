#include <cmath>

#include "ops/families/families.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

enum class LossReduction : uint8_t { kMean, kSum, kNone };

LossReduction ReadLossReduction(const Operation& op) {
  return static_cast<LossReduction>(ReadChoice(op, "reduction", {"mean", "sum", "none"}));
}

void InferLoss(const Operation& op) {
  RequireType(op, 0, kFloatTypes);
  RequireType(op, 1, kIndexTypes);
  RequireSameType(op, 2);
  RequireRank(op, 0, 2, Shape::kMaxRank);
  op.attrs->Int("ignore_index", 0);
  const TensorView& scores = op.input(0);
  Shape labels = scores.shape.has_rank() ? Shape() : Shape::UnknownRank();
  for (int axis = 0; axis < scores.rank(); ++axis) {
    if (axis != 1) labels.push_back(scores.shape[axis]);
  }
  RequireShape(op, 1, labels);
  RequireShape(op, 2, {DimOf(scores.shape, 1)});
  SetOutput(op, 0, scores.dtype, ReadLossReduction(op) == LossReduction::kNone ? labels : Shape());
  SetOutput(op, 1, scores.dtype, scores.shape);
}

// What log-softmax subtracts from the scores of one sample.
double LogOfSummedExps(const TensorView& scores, const AxisSplit& split, int64_t offset) {
  const auto score = [&](int64_t label) { return scores.DoubleAt(offset + label * split.inner); };
  double largest = -HUGE_VAL;
  for (int64_t label = 0; label < split.length; ++label) largest = MaxOrNan(largest, score(label));
  double sum = 0;
  for (int64_t label = 0; label < split.length; ++label) sum += std::exp(score(label) - largest);
  return largest + std::log(sum);
}

template <bool kApplySoftmax>
void RunLoss(const Operation& op, Workspace) {
  const TensorView& scores = op.input(0);
  const AxisSplit split = SplitAtAxis(scores.shape, 1);
  const LossReduction reduction = ReadLossReduction(op);
  std::optional<int64_t> ignored;
  if (op.attrs->Has("ignore_index")) ignored = op.attrs->Int("ignore_index");
  double total_loss = 0;
  double total_weight = 0;
  for (int64_t sample = 0; sample < split.outer * split.inner; ++sample) {
    const int64_t offset = split.Offset(sample / split.inner, 0, sample % split.inner);
    const double shift = kApplySoftmax ? LogOfSummedExps(scores, split, offset) : 0;
    for (int64_t label = 0; label < split.length && op.has_output(1); ++label) {
      const int64_t index = offset + label * split.inner;
      StoreNumber(op.output(1), index, scores.DoubleAt(index) - shift);
    }
    const int64_t label = op.input(1).IntAt(sample);
    double loss = 0;
    if (label != ignored) {
      if (label < 0 || label >= split.length) {
        ThrowInvalid("the label {} is not one of the {} classes", label, split.length);
      }
      const double weight = op.has_input(2) ? op.input(2).DoubleAt(label) : 1;
      loss = weight * (shift - scores.DoubleAt(offset + label * split.inner));
      total_weight += weight;
    }
    total_loss += loss;
    if (reduction == LossReduction::kNone) StoreNumber(op.output(0), sample, loss);
  }
  if (reduction == LossReduction::kSum) StoreNumber(op.output(0), 0, total_loss);
  if (reduction == LossReduction::kMean) StoreNumber(op.output(0), 0, total_loss / total_weight);
}

constexpr OpDef kLossOps[] = {
    {.name = "NegativeLogLikelihoodLoss",
     .since_opset = 12,
     .inputs = {2, 3},
     .attributes = "ignore_index reduction",
     .infer = InferLoss,
     .run = RunLoss<false>,
     .flops = OneFlopPerOutput},
    {.name = "SoftmaxCrossEntropyLoss",
     .since_opset = 12,
     .inputs = {2, 3},
     .outputs = {1, 2},
     .attributes = "ignore_index reduction",
     .infer = InferLoss,
     .run = RunLoss<true>,
     .flops = OneFlopPerInput},
};

}  // namespace

std::span<const OpDef> LossOps() { return kLossOps; }

}  // namespace lamina
