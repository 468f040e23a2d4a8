#include <cmath>
#include <numeric>
#include <utility>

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

// Scores minus their shifts, for one sample.
void WriteLogProbabilities(const Operation& op, const AxisSplit& split, int64_t offset,
                           double shift) {
  for (int64_t label = 0; label < split.length; ++label) {
    const int64_t index = offset + label * split.inner;
    StoreNumber(op.output(1), index, op.input(0).DoubleAt(index) - shift);
  }
}

struct LossTotals {
  double loss = 0;
  double weight = 0;
};

// Turns the shifts of the samples from `first` on into their losses.
template <typename T>
LossTotals FindLosses(const Operation& op, const AxisSplit split, std::optional<int64_t> ignored,
                      int64_t first, std::span<double> losses) {
  const auto label_of = [given = op.input(1).data,
                         is_wide = op.input(1).dtype == DType::kInt64](int64_t index) {
    return is_wide ? static_cast<const int64_t*>(given)[index]
                   : static_cast<const int32_t*>(given)[index];
  };
  const T* weights = op.has_input(2) ? op.input(2).as<T>() : nullptr;
  const T* scores = op.input(0).as<T>() + split.Offset(first / split.inner, 0, 0);
  int64_t inner = first % split.inner;
  NumberBlock<double> used;
  for (size_t sample = 0; sample < losses.size(); ++sample, ++inner) {
    if (inner == split.inner) scores += std::exchange(inner, 0) * split.length;
    const int64_t label = label_of(first + static_cast<int64_t>(sample));
    if (label == ignored) {
      losses[sample] = used[sample] = 0;
      continue;
    }
    if (label < 0 || label >= split.length) {
      ThrowInvalid("the label {} is not one of the {} classes", int64_t{label},
                   op.input(0).shape[1]);
    }
    used[sample] = weights != nullptr ? weights[label] : 1;
    losses[sample] = used[sample] * (losses[sample] - scores[label * split.inner + inner]);
  }
  return {std::reduce(losses.begin(), losses.end()),
          std::reduce(used.begin(), used.begin() + std::ssize(losses))};
}

template <bool kApplySoftmax>
void RunLoss(const Operation& op, Workspace) {
  const AxisSplit split = SplitAtAxis(op.input(0).shape, 1);
  const LossReduction reduction = ReadLossReduction(op);
  std::optional<int64_t> ignored;
  if (op.attrs->Has("ignore_index")) ignored = op.attrs->Int("ignore_index");
  const int64_t samples = split.outer * split.inner;
  LossTotals totals;
  for (int64_t first = 0; first < samples; first += kNumberBlock) {
    NumberBlock<double> block{};
    const std::span<double> losses(block.data(), std::min(kNumberBlock, samples - first));
    for (int64_t sample = first; kApplySoftmax && sample < first + std::ssize(losses); ++sample) {
      const int64_t offset = split.Offset(sample / split.inner, 0, sample % split.inner);
      losses[sample - first] = LogOfSummedExps(op.input(0), split, offset);
      if (op.has_output(1)) WriteLogProbabilities(op, split, offset, losses[sample - first]);
    }
    DispatchFloat(op.input(0).dtype, [&]<typename T>(T) {
      const LossTotals found = FindLosses<T>(op, split, ignored, first, losses);
      totals = {totals.loss + found.loss, totals.weight + found.weight};
    });
    if (reduction == LossReduction::kNone) StoreNumbers(op.output(0), first, 1, losses);
  }
  if (reduction == LossReduction::kSum) StoreNumber(op.output(0), 0, totals.loss);
  if (reduction == LossReduction::kMean) StoreNumber(op.output(0), 0, totals.loss / totals.weight);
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

Family<OpDef> LossOps() { return kFamilyOf<kLossOps>; }

}  // namespace lamina
