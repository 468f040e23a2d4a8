#include "compiler/passes/numerics/exact_readers.h"

#include <algorithm>

#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/passes/numerics/float_flow.h"
#include "compiler/rewrite.h"
#include "ops/forms/blocks.h"
#include "ops/fused.h"

namespace lamina {
namespace {

using Reach = ExactReader::Reach;
using FlowStep = FloatFlow::Step;

// Any operator that makes integers or truths out of floats is a reader too.
constexpr std::string_view kExactReadingOps =
    " Floor Ceil Round Sign Mod Sqrt Log Reciprocal Acos Asin Acosh Atanh Hardmax ThresholdedRelu"
    " Shrink LpNormalization MeanVarianceNormalization ReduceLogSum Range Forest"
    " Translate ";
// Their results are irregular, but for a few points such as zero.
constexpr std::string_view kSmoothingOps =
    " Exp Erf Sigmoid Tanh Swish Gelu Mish Softplus Softsign Softmax LogSoftmax Sin Cos LRN"
    " LayerNormalization RMSNormalization InstanceNormalization GroupNormalization Attention"
    " RNN GRU LSTM ";

// This lifts the rounding error of a sum to about a thousandth of its terms.
constexpr double kHugeFactor = 0x1p10;

bool HasIrregularWeights(const Node& layer) {
  return !MaySumIntegers(layer) && (layer.op == fused::kBlockMatMul ||
                                    HasBothSigns(layer.input(fused::kConvWeights)->constant));
}

class ExactReaderSearch {
 public:
  explicit ExactReaderSearch(const FloatFlow& flow)
      : flow_(flow),
        found_(flow.slots().size()),
        forms_(flow.slots().size()),
        may_be_huge_(flow.slots().size()) {
    for (const FlowStep& step : flow.steps()) {
      if (step.outputs.size() != 1) continue;
      forms_[step.outputs[0]] = FormOf(step);
      may_be_huge_[step.outputs[0]] = MakesHugeFactor(step);
    }
    for (const FlowStep& step : flow.steps()) SeedMagnifier(step);
    for (const FlowStep& step : flow.steps()) Seed(step);
    while (!pending_.empty()) {
      const int slot = pending_.back();
      pending_.pop_back();
      for (const int step : flow.slots()[slot].producers)
        PassBack(flow.steps()[step], found_[slot]);
    }
  }

  ExactReader ReaderOf(int slot) const {
    if (slot == FloatFlow::kNoSlot || found_[slot].reader == nullptr) return {};
    const FlowStep& reader = *found_[slot].reader;
    return {found_[slot].reach, fmt::format("{} '{}' reads the result, which may be exact",
                                            reader.op, reader.node->provenance.name)};
  }

 private:
  struct Found {
    Reach reach = Reach::kNone;
    const FlowStep* reader = nullptr;
  };

  // A norm takes the root of squares plus an epsilon, and divides by it. No last bit matters there.
  enum class Form : uint8_t { kAny, kSquares, kPaddedSquares };

  Form FormOf(const FlowStep& step) const {
    if (step.squares()) return Form::kSquares;
    if (step.input(0) == FloatFlow::kNoSlot) return Form::kAny;
    if (step.IsAmong(" ReduceMean ReduceSum Sqrt Pow Expand Reshape Unsqueeze Transpose ")) {
      return forms_[step.input(0)];
    }
    for (int side = 0; side < 2 && step.IsAmong(" Add Max Clip "); ++side) {
      const int other = step.input(1 - side);
      if (flow_.ScalarIn(step.input(side)) > 0 && other != FloatFlow::kNoSlot &&
          forms_[other] == Form::kSquares) {
        return Form::kPaddedSquares;
      }
    }
    return Form::kAny;
  }

  // A divisor that is no constant may be just the epsilon that guards it.
  bool MayBeTinyDivisor(int slot) const {
    const Constant& constant = flow_.ConstantIn(slot);
    return !constant.defined() || MagnitudesOf(constant).smallest <= 1 / kHugeFactor;
  }

  bool MayBeHugeFactor(int slot) const {
    if (slot == FloatFlow::kNoSlot) return false;
    const Constant& constant = flow_.ConstantIn(slot);
    return constant.defined() ? MagnitudesOf(constant).largest >= kHugeFactor : may_be_huge_[slot];
  }

  bool MakesHugeFactor(const FlowStep& step) const {
    if (step.op == "Div") return MayBeTinyDivisor(step.input(1));
    if (step.op == "Pow") return ScalarOf(step.node->input(1)).value_or(-1) < 0;
    if (step.op == "Reciprocal") return true;
    const auto is_huge = [this](int slot) {
      return slot != FloatFlow::kNoSlot && may_be_huge_[slot];
    };
    return (step.only_moves() || step.IsAmong(" Mul Sqrt Neg Cast ")) &&
           std::any_of(step.inputs.begin(), step.inputs.end(), is_huge);
  }

  void SeedMagnifier(const FlowStep& step) {
    const Found zeros{Reach::kZeros, &step};
    if (step.op == "Mul") {
      if (MayBeHugeFactor(step.input(1))) Mark(step.input(0), zeros);
      if (MayBeHugeFactor(step.input(0))) Mark(step.input(1), zeros);
    } else if (step.op == "Div") {
      if (MayBeTinyDivisor(step.input(1))) Mark(step.input(0), zeros);
    } else if (step.op.ends_with("Normalization") && step.op != "BatchNormalization" &&
               step.node->attrs.Float("epsilon", 1) <= 1 / (kHugeFactor * kHugeFactor)) {
      for (const int input : step.inputs) Mark(input, zeros);
    }
  }

  void Seed(const FlowStep& step) {
    if (step.IsAmong(" Shape Size IsNaN IsInf ") || step.is_weighted_sum()) return;
    if (step.op == "Div") return Read(step, step.input(1), Reach::kDirect);
    const auto is_real = [this](int slot) { return flow_.slots()[slot].is_real; };
    const double exponent = step.op == "Pow" ? ScalarOf(step.node->input(1)).value_or(0) : 0;
    const bool is_root = step.op == "Pow" && exponent != 2 && exponent != 3;
    if (!is_root && !step.IsAmong(kExactReadingOps) && !step.op.starts_with("ai.onnx.ml.") &&
        std::all_of(step.outputs.begin(), step.outputs.end(), is_real)) {
      return;
    }
    // Every layer of a quantised network is rounded, and a trained layer's ties may go either way.
    const Reach reach = step.op.ends_with("QuantizeLinear") ? Reach::kDistant : Reach::kDirect;
    for (const int input : step.inputs) Read(step, input, reach);
  }

  void Read(const FlowStep& reader, int slot, Reach reach) {
    const bool normalises = slot != FloatFlow::kNoSlot && forms_[slot] == Form::kPaddedSquares &&
                            reader.IsAmong(" Sqrt Pow Div Reciprocal ");
    if (!normalises) Mark(slot, {reach, &reader});
  }

  void PassBack(const FlowStep& step, Found found) {
    if (step.is_weighted_sum() || step.IsAmong(kSmoothingOps) || step.squares()) {
      found.reach = std::min(found.reach, Reach::kDistant);
    }
    // A dense layer mixes all of a picture, so it does not matter which parts of that were zero.
    const bool stops = step.is_weighted_sum() &&
                       (!MayBeExact(*step.node) || (step.node->input(0)->shape.rank() == 2 &&
                                                    HasIrregularWeights(*step.node)));
    if (stops) return Mark(step.input(fused::kConvResidual), found);
    for (const int input : step.inputs) Mark(input, found);
  }

  void Mark(int slot, Found found) {
    if (slot == FloatFlow::kNoSlot || !flow_.slots()[slot].is_real ||
        found_[slot].reach >= found.reach) {
      return;
    }
    found_[slot] = found;
    pending_.push_back(slot);
  }

  const FloatFlow& flow_;
  std::vector<Found> found_;
  std::vector<Form> forms_;
  std::vector<bool> may_be_huge_;
  std::vector<int> pending_;
};

}  // namespace

ExactReaders::ExactReaders(Model& model) {
  if (model.exact) {
    of_the_rest_ = {Reach::kDirect, kExactBuild};
    return;
  }
  const FloatFlow flow(model);
  const ExactReaderSearch search(flow);
  model.ForEachNode([&](const Node& node) {
    for (const Value* output : node.outputs()) {
      ExactReader reader = search.ReaderOf(flow.SlotOf(*output));
      if (reader.needs_zeros()) readers_[output] = std::move(reader);
    }
  });
}

const ExactReader& ExactReaders::Of(const Value& value) const {
  const auto found = readers_.find(&value);
  return found != readers_.end() ? found->second : of_the_rest_;
}

bool MaySumIntegers(const Node& layer) {
  if (layer.op == fused::kBlockMatMul) {
    return !layer.attrs.Flag("rounds_input") &&
           HoldsSmallIntegers(layer.input(fused::kBlockScales)->constant);
  }
  const Value& weights = *layer.input(fused::kConvWeights);
  return !weights.is_constant() || IsInteger(weights.dtype) || HoldsSmallIntegers(weights.constant);
}

bool MayBeExact(const Node& layer) {
  const Value* bias = layer.input(fused::kConvBias);
  return bias == nullptr || !bias->is_constant() || HoldsSmallIntegers(bias->constant) ||
         !HasIrregularWeights(layer);
}

}  // namespace lamina
