#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>

#include "compiler/passes/numerics/denormal_readers.h"
#include "compiler/passes/numerics/exact_readers.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/elementwise_program.h"
#include "ops/forms/blocks.h"
#include "ops/forms/quantized.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Tiny weights are multiplied by this, and their sums divided by it. Both steps are exact, and the
// weights stay so far below 1 that no sum can overflow.
constexpr float kTinyWeightGain = 0x1p64F;

// Winograd's transforms make weights up to this many times larger.
constexpr double kTransformGain = 16;

bool IsFloatLayer(const Node& node) {
  return node.op == fused::kConv || node.op == fused::kConvTranspose || node.op == fused::kMatMul;
}

// These use each number many times, so one denormal would stall many instructions.
bool MultipliesHeavily(const Node& node) {
  constexpr std::string_view kOps[] = {"Conv",
                                       "ConvTranspose",
                                       "MatMul",
                                       "Gemm",
                                       "Einsum",
                                       "RNN",
                                       "GRU",
                                       "LSTM",
                                       fused::kAttention,
                                       fused::kBlockMatMul,
                                       fused::kQuantizedConv,
                                       fused::kQuantizedMatMul};
  return (IsFloatLayer(node) || std::count(std::begin(kOps), std::end(kOps), node.op) > 0) &&
         node.output()->dtype != DType::kFloat64;
}

bool DividesOrTakesRoots(const Node& node) {
  if (node.op == "Pow") return ScalarOf(node.input(1)) != 0.5;  // Its square root is exact.
  if (node.op != fused::kElementwise) {
    return node.op == fused::kAveragePool || node.op == "ReduceMean";
  }
  const ElementwiseProgram program = ElementwiseProgram::Read(node.attrs, node.input_count());
  return std::any_of(program.steps().begin(), program.steps().end(),
                     [](const ElementwiseStep& step) {
                       return step.kind == StepKind::kDiv || step.kind == StepKind::kReciprocal ||
                              step.kind == StepKind::kSqrt;
                     });
}

// float16 ends at 65,504, and loses bits below 2^-14.
bool FitsSixteenBits(const Magnitudes* weights) {
  return weights == nullptr || (weights->largest >= 0x1p-12 && weights->largest <= 0x1p15);
}

class NumericsChooser {
 public:
  explicit NumericsChooser(Model& model)
      : model_(model), exact_readers_(model), denormal_readers_(model) {}

  void Visit(Node& node) {
    if (node.def == nullptr) return;
    node.numerics.denormals = DenormalsFor(node);
    BarShortcuts(node);
    if (IsFloatLayer(node) && !model_.exact) AvoidDenormalWeights(node);
  }

 private:
  const Magnitudes* WeightsOf(const Node& layer) const {
    return denormal_readers_.MagnitudesOfWeights(*layer.input(fused::kConvWeights));
  }

  Denormals DenormalsFor(const Node& node) const {
    if (model_.exact || denormal_readers_.Need(node)) return Denormals::kNeeded;
    if (denormal_readers_.MayNeed(node) && !HasDenormalWeights(node)) return Denormals::kKept;
    return MultipliesHeavily(node) || OnlyScalesForLayers(node) ? Denormals::kFlushed
                                                                : Denormals::kKept;
  }

  bool HasDenormalWeights(const Node& node) const {
    return std::any_of(node.inputs().begin(), node.inputs().end(), [this](const Value* input) {
      const Magnitudes* constant =
          input != nullptr ? denormal_readers_.MagnitudesOfWeights(*input) : nullptr;
      return constant != nullptr && constant->has_denormal && !ScalarOf(input);
    });
  }

  // Denormal weights outside a layer, as in a batch norm that stands before its convolution.
  bool OnlyScalesForLayers(const Node& node) const {
    const auto is_layer = [](const Use& use) { return MultipliesHeavily(*use.node); };
    const std::vector<Use>& uses = node.output()->uses();
    return node.op == fused::kElementwise && HasDenormalWeights(node) &&
           std::all_of(uses.begin(), uses.end(), is_layer);
  }

  void BarShortcuts(Node& node) const {
    const auto bar = [&node](Shortcut shortcut, std::string reason) {
      node.numerics.barred.push_back({shortcut, std::move(reason)});
    };
    const ExactReader& reader = exact_readers_.Of(*node.output());
    if (reader.is_direct() && DividesOrTakesRoots(node))
      bar(Shortcut::kApproximates, reader.reason);
    if (IsFloatLayer(node) && reader.is_direct()) bar(Shortcut::kApproximates, reader.reason);
    if (IsFloatLayer(node) && node.numerics.denormals == Denormals::kNeeded)
      bar(Shortcut::kApproximates, "its denormals are needed");
    if (IsFloatLayer(node) && !FitsSixteenBits(WeightsOf(node)))
      bar(Shortcut::kApproximates, "its weights are too large or too small for 16 bits");
    if (node.op != fused::kConv && node.op != fused::kMatMul) return;
    if (reader.is_direct() || (reader.needs_zeros() && MayBeExact(node))) {
      bar(Shortcut::kRegroupsSums, reader.reason);
      bar(Shortcut::kCrossesFactors, reader.reason);
    }
    const Magnitudes* weights = WeightsOf(node);
    if (node.numerics.denormals == Denormals::kNeeded) {
      bar(Shortcut::kCrossesFactors, "its denormals are needed");
    } else if (weights != nullptr &&
               !(IsModerate(weights->largest) && IsModerate(node.attrs.Float("alpha", 1)))) {
      bar(Shortcut::kCrossesFactors, "its weights are extreme");
    } else if (weights != nullptr && MaySumIntegers(node)) {
      bar(Shortcut::kCrossesFactors, "its weights are small integers");
    }
    if (weights != nullptr && weights->largest > FLT_MAX / kTransformGain) {
      bar(Shortcut::kRegroupsSums, "a weight is too large to transform");
    }
    if (weights != nullptr && !std::isfinite(weights->largest)) {
      bar(Shortcut::kSkipsPadding, "a weight is not finite");
    }
  }

  void AvoidDenormalWeights(Node& layer) {
    const Magnitudes* weights = WeightsOf(layer);
    if (weights == nullptr || weights->largest == 0) return;
    if (weights->largest < kTiny) {
      ReplaceWeights(layer, [](float weight) { return weight * kTinyWeightGain; });
      AppendRescaling(layer);
    } else if (weights->has_denormal && layer.numerics.denormals == Denormals::kFlushed &&
               layer.input(fused::kConvWeights)->narrow == nullptr) {
      // The error is no larger than that of flushing, and an infinity does not become a NaN.
      ReplaceWeights(layer, [](float weight) {
        return std::fpclassify(weight) == FP_SUBNORMAL ? std::copysign(FLT_MIN, weight) : weight;
      });
    }
  }

  void ReplaceWeights(Node& layer, float (*change)(float)) {
    Value* given = layer.input(fused::kConvWeights);
    Value*& made = replacements_[given];
    if (made == nullptr) {
      Tensor changed = Tensor::Uninitialized(DType::kFloat32, given->shape);
      const std::span<const float> values = given->constant.values<float>();
      std::transform(values.begin(), values.end(), changed.values<float>().begin(), change);
      made = model_.NewConstant(given->name, std::move(changed));
    }
    layer.SetInput(fused::kConvWeights, made);
    if (given->uses().empty()) given->constant = {};
  }

  // The bias, the residual and the activation must now come after the division.
  void AppendRescaling(Node& layer) {
    std::vector<Value*> operands = {
        FloatConstant(model_, layer.provenance.name + ":rescale", {}, 1 / kTinyWeightGain)};
    for (const int input : {fused::kConvBias, fused::kConvResidual}) {
      if (layer.input(input) == nullptr) continue;
      operands.push_back(layer.input(input));
      layer.SetInput(input, nullptr);
    }
    const auto count = static_cast<int>(operands.size()) + 1;
    ElementwiseProgram program;
    program.Append({StepKind::kMul, 0, 1});
    for (int addend = 2; addend < count; ++addend) {
      program.Append({StepKind::kAdd, count + addend - 2, addend});
    }
    program.Append({StepKind::kActivate, 2 * count - 2, 0, Activation::Read(layer.attrs)});
    Activation().Write(layer.attrs);

    Node& stage = AppendStage(model_, layer, fused::kElementwise, operands);
    program.Write(stage.attrs);
    stage.provenance.cause = "tiny weights were scaled up";
    // With nothing to add, the results are themselves as small as the weights.
    stage.numerics.denormals =
        std::max(layer.numerics.denormals, count == 2 ? Denormals::kKept : Denormals::kFlushed);
    layer.output()->layout = stage.output()->layout;
  }

  Model& model_;
  ExactReaders exact_readers_;
  DenormalReaders denormal_readers_;
  std::map<const Value*, Value*> replacements_;  // Tied weights stay tied.
};

}  // namespace

void ChooseNumerics(Model& model) {
  NumericsChooser chooser(model);
  model.ForEachNode([&chooser](Node& node) { chooser.Visit(node); });
}

}  // namespace lamina
