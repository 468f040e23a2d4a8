#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/limits.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/elementwise_program.h"
#include "ops/forms/quantized.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Convolutions and products number these inputs alike.
constexpr int kWeightsInput = fused::kConvWeights;
constexpr int kBiasInput = fused::kConvBias;
constexpr int kResidualInput = fused::kConvResidual;
static_assert(kWeightsInput == fused::kMatMulB && kBiasInput == fused::kMatMulBias &&
              kResidualInput == fused::kMatMulResidual);

std::optional<ElementwiseStep> OnlyStep(const Node* node) {
  if (node == nullptr || node->op != fused::kElementwise) return std::nullopt;
  const ElementwiseProgram program = ElementwiseProgram::Read(node->attrs, node->input_count());
  return program.steps().size() == 1 ? std::optional(program.steps()[0]) : std::nullopt;
}

bool IsStepOnTwoTensors(const Node* node, StepKind kind) {
  const std::optional<ElementwiseStep> step = OnlyStep(node);
  return step && step->kind == kind && node->input_count() == 2 && node->input(0) != node->input(1);
}

// These number their bias and residual like the others, when their result is float32.
bool IsQuantizedLayer(const Node& node) {
  return node.op == fused::kQuantizedConv || node.op == fused::kQuantizedMatMul;
}

// The convolution or product behind `value`, if it can take on more work from `user`.
Node* OpenAnchor(const Value* value, const Node& user) {
  Node* anchor = value->producer();
  if (anchor == nullptr || value->sole_user() != &user || &anchor->graph() != &user.graph())
    return nullptr;
  const bool has_epilogue = anchor->op == fused::kConv || anchor->op == fused::kConvTranspose ||
                            anchor->op == fused::kMatMul ||
                            (IsQuantizedLayer(*anchor) && value->dtype == DType::kFloat32);
  const bool open = has_epilogue && Activation::Read(anchor->attrs).kind == ActivationKind::kNone;
  return open ? anchor : nullptr;
}

// One number for each channel of `output`, if broadcasting `operand` against it comes to that.
std::optional<std::vector<float>> PerChannelValues(const Value& operand, const Value& output) {
  if (!operand.is_constant() || output.shape.rank() < std::max(operand.shape.rank(), 1))
    return std::nullopt;
  const std::span<const float> values = operand.constant.values<float>();
  const int64_t channels = output.shape.back();
  if (operand.shape.rank() > 0 && operand.shape.back() == channels &&
      std::ssize(values) == channels) {
    return std::vector<float>(values.begin(), values.end());
  }
  constexpr int64_t kMostChannelsToRepeatFor = 1 << 16;
  if (values.size() != 1 || channels < 1 || channels > kMostChannelsToRepeatFor)
    return std::nullopt;
  return std::vector<float>(channels, values[0]);
}

// Weights are [outer, channels, inner] for each of `groups` equal runs of the output channels.
struct ChannelSplit {
  int64_t groups = 1;
  int64_t outer = 1;
  int64_t inner = 1;
};

ChannelSplit SplitWeightsByChannel(const Node& anchor) {
  const Shape& shape = anchor.input(kWeightsInput)->shape;
  const int rank = shape.rank();
  if (anchor.op == fused::kConv) return {.inner = DimProduct(shape, 1, rank)};
  if (anchor.op == fused::kConvTranspose) {
    const int64_t groups = anchor.attrs.Int("group", 1);
    return {groups, shape[0] / groups, DimProduct(shape, 2, rank)};
  }
  if (anchor.attrs.Flag("transpose_b")) return {1, DimProduct(shape, 0, rank - 2), shape.back()};
  return {.outer = DimProduct(shape, 0, rank - 1)};
}

Tensor ScaledWeights(const Node& anchor, std::span<const float> factors) {
  const Tensor& weights = anchor.input(kWeightsInput)->constant;
  Tensor scaled = Tensor::Uninitialized(DType::kFloat32, weights.shape());
  const float* source = weights.values<float>().data();
  float* target = scaled.values<float>().data();
  const ChannelSplit split = SplitWeightsByChannel(anchor);
  const int64_t group_channels = std::ssize(factors) / split.groups;
  for (int64_t run = 0; run < split.groups * split.outer; ++run) {
    for (const float factor : factors.subspan(run / split.outer * group_channels, group_channels)) {
      for (int64_t index = 0; index < split.inner; ++index) *target++ = *source++ * factor;
    }
  }
  return scaled;
}

class EpilogueFuser {
 public:
  explicit EpilogueFuser(Model& model) : model_(model) {}

  void Visit(Node& node) {
    positions_[&node] = next_position_++;
    if (node.op == fused::kConv) return FuseInputScale(node);
    if (node.op == fused::kLayerNorm) return FuseNormResidual(node);
    const std::optional<ElementwiseStep> step = OnlyStep(&node);
    if (!step) return;
    if (step->kind == StepKind::kActivate) {
      if (Node* anchor = OpenAnchor(node.input(0), node)) {
        step->activation.Write(anchor->attrs);
        Absorb(*anchor, node);
      }
    } else if (node.input_count() == 2) {
      FuseBinaryStep(node, step->kind);
    }
  }

 private:
  void Absorb(Node& anchor, Node& step) {
    positions_[&anchor] = positions_[&step];
    AbsorbConsumer(model_, anchor, step);
  }

  void FuseBinaryStep(Node& step, StepKind kind) {
    const bool commutes = kind == StepKind::kAdd || kind == StepKind::kMul;
    Node* anchor = OpenAnchor(step.input(0), step);
    Node* second = commutes ? OpenAnchor(step.input(1), step) : nullptr;
    // Of two candidates the later one takes the other as its residual, so neither has to move.
    if (anchor == nullptr || (second != nullptr && positions_[second] > positions_[anchor]))
      anchor = second;
    if (anchor == nullptr || anchor->input(kResidualInput) != nullptr) return;

    Value* operand = OtherInput(step, anchor->output());
    const std::optional<std::vector<float>> values = PerChannelValues(*operand, *anchor->output());
    if (values && FoldPerChannel(*anchor, kind, *values, ScalarOf(operand).has_value()))
      return Absorb(*anchor, step);
    if (kind == StepKind::kAdd && anchor->op != fused::kConvTranspose &&
        ProvablyEqual(operand->shape, anchor->output()->shape)) {
      anchor->SetInput(kResidualInput, operand);
      Absorb(*anchor, step);
    }
  }

  bool FoldPerChannel(Node& anchor, StepKind kind, std::vector<float> values, bool uniform) {
    const Value* old_bias = anchor.input(kBiasInput);
    const bool scales = kind == StepKind::kMul || kind == StepKind::kDiv;
    if (!scales && kind != StepKind::kAdd && kind != StepKind::kSub) return false;
    if (values.empty() || (old_bias != nullptr && !old_bias->is_constant())) return false;
    for (float& value : values) {
      if (kind == StepKind::kSub) value = -value;
      if (kind == StepKind::kDiv) value = 1 / value;
      if (scales && !std::isfinite(value)) return false;
    }
    if (scales && !ScaleWeights(anchor, values, uniform)) return false;
    if (scales && old_bias == nullptr) return true;

    for (size_t channel = 0; old_bias != nullptr && channel < values.size(); ++channel) {
      const float bias = old_bias->constant.values<float>()[channel];
      values[channel] = scales ? bias * values[channel] : bias + values[channel];
    }
    anchor.SetInput(
        kBiasInput,
        model_.NewConstant(anchor.provenance.name + ":bias",
                           Tensor::Copy(DType::kFloat32, {std::ssize(values)}, values.data())));
    return true;
  }

  bool ScaleWeights(Node& anchor, std::span<const float> factors, bool uniform) {
    if (uniform && anchor.op == fused::kMatMul) {
      anchor.attrs.Set("alpha", anchor.attrs.Float("alpha", 1) * factors[0]);
      return true;
    }
    if (IsQuantizedLayer(anchor)) {
      Value* by =
          model_.NewConstant(anchor.provenance.name + ":factors",
                             Tensor::Copy(DType::kFloat32, {std::ssize(factors)}, factors.data()));
      Value* scales = anchor.input(fused::kQuantWeightScales);
      anchor.SetInput(fused::kQuantWeightScales,
                      Emit(model_, anchor, scales->name, "Mul", {scales, by}));
      return true;
    }
    Value* weights = anchor.input(kWeightsInput);
    if (!weights->is_constant() || weights->shape.element_count() == 0) return false;
    if (weights->uses().size() > 1) {
      if (weights->constant.size_bytes() > copied_bytes_left_) return false;
      copied_bytes_left_ -= weights->constant.size_bytes();
    }
    anchor.SetInput(kWeightsInput,
                    model_.NewConstant(weights->name, ScaledWeights(anchor, factors)));
    if (weights->uses().empty()) weights->constant = {};
    return true;
  }

  // Squeeze-and-excite: the pointwise convolution scales its input as it reads it.
  void FuseInputScale(Node& conv) {
    Node* product = ExclusiveProducerIf(conv.input(fused::kConvX), fused::kElementwise, conv);
    const Shape& weights = conv.input(kWeightsInput)->shape;
    if (!IsStepOnTwoTensors(product, StepKind::kMul) || product->output()->uses().size() != 1 ||
        conv.attrs.Flag("planar_input") || weights.rank() != 4 || weights[2] != 1 ||
        weights[3] != 1 || conv.attrs.Int("group", 1) != 1 ||
        product->output()->shape.rank() != 4) {
      return;
    }
    const Shape& shape = product->output()->shape;
    for (Value* x : product->inputs()) {
      Value* scale = OtherInput(*product, x);
      if (ProvablyEqual(x->shape, shape) &&
          ProvablyEqual(scale->shape, {shape[0], 1, 1, shape[3]})) {
        conv.SetInput(fused::kConvX, x);
        conv.SetInput(fused::kConvInputScale, scale);
        return model_.Absorb(&conv, product);
      }
    }
  }

  void FuseNormResidual(Node& norm) {
    Node* sum = ExclusiveProducerIf(norm.input(fused::kNormX), fused::kElementwise, norm);
    if (!IsStepOnTwoTensors(sum, StepKind::kAdd) || sum->output()->uses().size() != 1 ||
        !ProvablyEqual(sum->input(0)->shape, sum->input(1)->shape)) {
      return;
    }
    norm.SetInput(fused::kNormX, sum->input(0));
    norm.SetInput(fused::kNormResidual, sum->input(1));
    model_.Absorb(&norm, sum);
  }

  Model& model_;
  std::unordered_map<const Node*, int64_t> positions_;
  int64_t next_position_ = 0;
  // Scaling tied weights takes a copy of them.
  int64_t copied_bytes_left_ = limits::kFoldedBytesPerModel;
};

}  // namespace

void FuseEpilogues(Model& model) {
  EpilogueFuser fuser(model);
  model.ForEachNode([&fuser](Node& node) { fuser.Visit(node); });
}

}  // namespace lamina
