#include <unordered_map>

#include "compiler/passes/fuse/channel_folder.h"
#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/elementwise_program.h"
#include "ops/forms/blocks.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Convolutions and products number it alike.
constexpr int kResidualInput = fused::kConvResidual;
static_assert(kResidualInput == fused::kMatMulResidual && kResidualInput == fused::kBlockResidual);

std::optional<ElementwiseStep> OnlyStep(const Node* node) {
  if (node == nullptr || node->op != fused::kElementwise) return std::nullopt;
  const ElementwiseProgram program = ElementwiseProgram::Read(node->attrs, node->input_count());
  return program.steps().size() == 1 ? std::optional(program.steps()[0]) : std::nullopt;
}

bool IsStepOnTwoTensors(const Node* node, StepKind kind) {
  const std::optional<ElementwiseStep> step = OnlyStep(node);
  return step && step->kind == kind && node->input_count() == 2 && node->input(0) != node->input(1);
}

bool IsUngatedBlockProduct(const Node& node) {
  return node.op == fused::kBlockMatMul && node.input(fused::kBlockGate) == nullptr;
}

// The convolution or product behind `value`, if it can take on more work from `user`.
Node* OpenAnchor(const Value* value, const Node& user) {
  Node* anchor = value->producer();
  if (anchor == nullptr || value->sole_user() != &user || &anchor->graph() != &user.graph())
    return nullptr;
  const bool has_epilogue = anchor->op == fused::kConv || anchor->op == fused::kConvTranspose ||
                            anchor->op == fused::kMatMul || IsUngatedBlockProduct(*anchor) ||
                            (IsQuantizedLayer(*anchor) && value->dtype == DType::kFloat32);
  const bool open = has_epilogue && Activation::Read(anchor->attrs).kind == ActivationKind::kNone;
  return open ? anchor : nullptr;
}

// Whether `value` is known to lie within -1 and 1, so that no weight overflows when scaled by it.
bool IsGate(const Value* value) {
  const Node* node = value->producer();
  while (node != nullptr && node->def != nullptr &&
         (node->def->is_view || node->op == "Transpose")) {
    node = node->input(0)->producer();
  }
  if (node == nullptr) return false;
  if (node->op == "Softmax") return true;
  const std::optional<ElementwiseStep> step = OnlyStep(node);
  const Activation activation = step ? step->activation : Activation::Read(node->attrs);
  using Kind = ActivationKind;
  if (activation.kind == Kind::kClip) return activation.alpha >= -1 && activation.beta <= 1;
  return activation.kind == Kind::kSigmoid || activation.kind == Kind::kHardSigmoid ||
         activation.kind == Kind::kTanh;
}

class EpilogueFuser {
 public:
  explicit EpilogueFuser(Model& model) : model_(model), readers_(model), folder_(model) {}

  void Visit(Node& node) {
    positions_[&node] = next_position_++;
    if (node.op == fused::kConv) FuseInputScale(node);
    if (node.op == fused::kConv || node.op == fused::kConvTranspose || node.op == "Conv")
      return SeparateBias(node);
    if (node.op == fused::kLayerNorm) return FuseNormResidual(node);
    const std::optional<ElementwiseStep> step = OnlyStep(&node);
    if (!step) return;
    if (step->kind == StepKind::kActivate) {
      if (Node* anchor = OpenAnchor(node.input(0), node)) {
        step->activation.Write(anchor->attrs);
        Absorb(*anchor, node);
      }
    } else if (node.input_count() == 2) {
      if (step->kind != StepKind::kMul || !FuseGate(node)) FuseBinaryStep(node, step->kind);
    }
  }

 private:
  void Absorb(Node& anchor, Node& step) {
    positions_[&anchor] = positions_[&step];
    AbsorbConsumer(model_, anchor, step);
  }

  // As in a gated feed-forward layer. Of two products the later one takes it, so neither moves.
  bool FuseGate(Node& step) {
    if (!IsStepOnTwoTensors(&step, StepKind::kMul) ||
        !ProvablyEqual(step.input(0)->shape, step.input(1)->shape)) {
      return false;
    }
    Node* anchor = nullptr;
    for (const Value* factor : step.inputs()) {
      Node* product = ExclusiveProducerIf(factor, fused::kBlockMatMul, step);
      if (product != nullptr && IsUngatedBlockProduct(*product) &&
          (anchor == nullptr || positions_[product] > positions_[anchor])) {
        anchor = product;
      }
    }
    if (anchor == nullptr) return false;
    anchor->SetInput(fused::kBlockGate, OtherInput(step, anchor->output()));
    Absorb(*anchor, step);
    return true;
  }

  void FuseBinaryStep(Node& step, StepKind kind) {
    const bool commutes = kind == StepKind::kAdd || kind == StepKind::kMul;
    Node* anchor = OpenAnchor(step.input(0), step);
    Node* second = commutes ? OpenAnchor(step.input(1), step) : nullptr;
    // Of two candidates the later one takes the other as its residual, so neither has to move.
    if (anchor == nullptr || (second != nullptr && positions_[second] > positions_[anchor]))
      anchor = second;
    if (anchor == nullptr || anchor->input(kResidualInput) != nullptr) return;

    const ExactReader& reader = readers_.Of(*step.output());
    if (folder_.Fold(*anchor, step, kind, reader)) return Absorb(*anchor, step);
    Value* operand = OtherInput(step, anchor->output());
    if (kind != StepKind::kAdd || anchor->op == fused::kConvTranspose ||
        !ProvablyEqual(operand->shape, anchor->output()->shape)) {
      return;
    }
    if (MustAddLast(*anchor, reader)) {
      model_.Decline(step, "fuse a residual", reader.reason);
      return;
    }
    anchor->SetInput(kResidualInput, operand);
    Absorb(*anchor, step);
  }

  // The opposite of a fusion: the kernels start a sum from its bias.
  void SeparateBias(Node& conv) {
    Value* bias = conv.input(fused::kConvBias);
    const ExactReader& reader = readers_.Of(*conv.output());
    if (bias == nullptr || !MustAddLast(conv, reader) ||
        (bias->is_constant() && HoldsCoarseNumbers(bias->constant))) {
      return;
    }
    if (conv.op == "Conv") {  // It is still channels-first.
      const IntVector axes = IdentityPermutation(conv.output()->shape.rank());
      if (bias->dtype != DType::kFloat32 || axes.size() < 3) return;
      const std::string name = conv.provenance.name + ":bias";
      bias = Emit(model_, conv, name, "Unsqueeze",
                  {bias, IntsConstant(model_, name + ":axes",
                                      std::span(axes).subspan(1, axes.size() - 2))});
    }
    model_.Decline(conv, "fold a shift", reader.reason);
    conv.SetInput(fused::kConvBias, nullptr);
    Node& sum = AppendStage(model_, conv, fused::kElementwise, {bias});
    conv.output()->layout = sum.output()->layout;
    ElementwiseProgram program;
    program.Append({StepKind::kAdd, 0, 1});
    program.Write(sum.attrs);
  }

  // Squeeze-and-excite: the pointwise convolution scales its input as it reads it.
  void FuseInputScale(Node& conv) {
    Node* product = ExclusiveProducerIf(conv.input(fused::kConvX), fused::kElementwise, conv);
    const Shape& weights = conv.input(fused::kConvWeights)->shape;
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
        const ExactReader& reader = readers_.Of(*conv.output());
        const bool keeps_sums = model_.exact || MustAddLast(conv, reader);
        if (keeps_sums || !IsGate(scale)) {
          model_.Decline(*product, "fuse an input scale",
                         keeps_sums ? reader.reason : "the scale is not a bounded gate");
          return;
        }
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
  ExactReaders readers_;
  ChannelFolder folder_;
  std::unordered_map<const Node*, int64_t> positions_;
  int64_t next_position_ = 0;
};

}  // namespace

void FuseEpilogues(Model& model) {
  EpilogueFuser fuser(model);
  model.ForEachNode([&fuser](Node& node) { fuser.Visit(node); });
}

}  // namespace lamina
