#include <algorithm>
#include <array>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/narrow.h"
#include "ops/forms/recurrent.h"
#include "ops/forms/window.h"

namespace lamina {
namespace {

using fused::kNarrowCodes;
using fused::kNarrowScales;

// The zero points are the input after the scales.
void CheckCoding(const Operation& op, int codes, int scales) {
  RequireType(op, codes, {DType::kFloat16, DType::kBFloat16, DType::kInt8, DType::kUint8});
  RequireType(op, scales, {DType::kFloat32});
  RequireType(op, scales + 1, {DType::kFloat32});
  if (op.has_input(scales + 1)) RequireType(op, codes, {DType::kInt8, DType::kUint8});
  if (op.has_input(scales)) RequireShape(op, scales + 1, op.input(scales).shape);
}

// `position_of` says which scale and zero point belong to a code.
void WidenCodes(const Operation& op, int codes, int scales,
                FunctionRef<int64_t(int64_t index)> position_of, float* weights) {
  const int64_t count = op.input(codes).count();
  for (int64_t index = 0; index < count; ++index) {
    const int64_t position = position_of(index);
    auto weight = static_cast<float>(op.input(codes).DoubleAt(index));
    if (op.has_input(scales + 1)) weight -= op.input(scales + 1).as<float>()[position];
    if (op.has_input(scales)) weight *= op.input(scales).as<float>()[position];
    weights[index] = weight;
  }
}

Shape ShapeOfScales(const Operation& op, int scales) {
  if (op.has_input(scales)) return op.input(scales).shape;
  return op.has_input(scales + 1) ? op.input(scales + 1).shape : Shape{};
}

void InferWiden(const Operation& op) {
  const Shape& shape = op.input(fused::kWidenCodes).shape;
  CheckCoding(op, fused::kWidenCodes, fused::kWidenScales);
  RequireBroadcastsTo(op, fused::kWidenScales, shape);
  RequireBroadcastsTo(op, fused::kWidenZeroPoints, shape);
  SetOutput(op, 0, DType::kFloat32, shape);
}

void RunWiden(const Operation& op, Workspace /*workspace*/) {
  const Shape scales = ShapeOfScales(op, fused::kWidenScales);
  WidenCodes(
      op, fused::kWidenCodes, fused::kWidenScales,
      [&](int64_t index) { return BroadcastSource(scales, op.output(0).shape, index); },
      op.output(0).as<float>());
}

// An input that holds codes.
struct CodedInput {
  int codes;
  int scales;
};

struct NarrowKind {
  std::string_view name;
  std::string_view widened_name;
  Family<OpDef> (*family)();
  std::span<const CodedInput> coded;
};

constexpr CodedInput kLayerCodes[] = {{kNarrowCodes, kNarrowScales}};
constexpr CodedInput kCellCodes[] = {
    {kRnnWeights, fused::RecurrentScalesInput(kRnnWeights)},
    {kRnnRecurrentWeights, fused::RecurrentScalesInput(kRnnRecurrentWeights)}};

constexpr NarrowKind kNarrowKinds[] = {
    {fused::kNarrowConv, fused::kConv, ConvolutionOps, kLayerCodes},
    {fused::kNarrowMatMul, fused::kMatMul, MatrixOps, kLayerCodes},
    {fused::kNarrowRnn, "RNN", RecurrentOps, kCellCodes},
    {fused::kNarrowGru, "GRU", RecurrentOps, kCellCodes},
    {fused::kNarrowLstm, "LSTM", RecurrentOps, kCellCodes},
};

const NarrowKind& KindOf(const Operation& op) {
  return *std::find_if(std::begin(kNarrowKinds), std::end(kNarrowKinds),
                       [&op](const NarrowKind& kind) { return kind.name == op.def->name; });
}

// The same call, as the operator on float32 weights.
class WidenedLayer {
 public:
  explicit WidenedLayer(const Operation& narrow) : op_(narrow) {
    const NarrowKind& kind = KindOf(narrow);
    const Family<OpDef> family = kind.family();
    op_.def = *std::find_if(family.begin(), family.end(),
                            [&kind](const OpDef* def) { return def->name == kind.widened_name; });
    const int count = std::min(narrow.input_count(), op_.def->inputs.max);
    std::copy_n(narrow.inputs.begin(), count, inputs_.begin());
    for (const CodedInput& input : kind.coded) {
      inputs_[input.codes] = {DType::kFloat32, narrow.input(input.codes).shape};
    }
    op_.inputs = std::span(inputs_).first(count);
  }
  WidenedLayer(const WidenedLayer&) = delete;
  WidenedLayer& operator=(const WidenedLayer&) = delete;

  const Operation& op() const { return op_; }
  void SetWeights(int input, float* weights) { inputs_[input].data = weights; }

 private:
  std::array<TensorView, kRnnPeepholes + 1> inputs_;
  Operation op_;
};

bool ChannelsComeLast(const Operation& op) {
  return op.def->name == fused::kNarrowMatMul && !op.attrs->Flag("transpose_b");
}

int64_t ChannelsOf(const Operation& op, const Shape& codes) {
  if (ChannelsComeLast(op)) return codes.back();
  return KindOf(op).family == RecurrentOps ? DimProduct(codes, 0, 2) : codes[0];
}

void InferNarrowLayer(const Operation& op) {
  if (op.def->name == fused::kNarrowMatMul) RequireRank(op, kNarrowCodes, 2);
  const WidenedLayer widened(op);
  widened.op().def->infer(widened.op());
  for (const CodedInput& input : KindOf(op).coded) {
    CheckCoding(op, input.codes, input.scales);
    const Shape& codes = op.input(input.codes).shape;
    if (!codes.is_static() || codes.element_count() == 0) {
      ThrowInvalid("the weights must have a known shape, and not be empty");
    }
    for (const int index : {input.scales, input.scales + 1}) {
      if (!op.has_input(index)) continue;
      const TensorView& scales = op.input(index);
      if (!scales.shape.is_static() ||
          (scales.count() != 1 && scales.count() != ChannelsOf(op, codes))) {
        ThrowInvalid("input {} needs one element, or one for each channel", index);
      }
    }
  }
}

void RunNarrowLayer(const Operation& op, Workspace workspace) {
  WidenedLayer widened(op);
  for (const CodedInput& input : KindOf(op).coded) {
    const int64_t count = op.input(input.codes).count();
    const int64_t scales = ShapeOfScales(op, input.scales).element_count();
    const int64_t run = ChannelsComeLast(op) ? 1 : count / scales;
    float* weights = workspace.Take<float>(count).data();
    WidenCodes(
        op, input.codes, input.scales, [&](int64_t index) { return index / run % scales; },
        weights);
    widened.SetWeights(input.codes, weights);
  }
  widened.op().def->run(widened.op(), workspace);
}

int64_t NarrowLayerWorkspace(const Operation& op) {
  int64_t bytes = ReferenceWorkspaceBytes(WidenedLayer(op).op());
  for (const CodedInput& input : KindOf(op).coded) {
    bytes = CheckedAdd(bytes, Workspace::BytesFor<float>(op.input(input.codes).count()));
  }
  return bytes;
}

double NarrowLayerFlops(const Operation& op) {
  const WidenedLayer widened(op);
  return widened.op().def->flops(widened.op());
}

std::optional<RowRange> NarrowConvInputRows(const Operation& op, int input, RowRange rows) {
  const WidenedLayer widened(op);
  return widened.op().def->input_rows(widened.op(), input, rows);
}

constexpr OpDef NarrowCellOp(std::string_view name, int states) {
  return {.name = name,
          .inputs = {3, 12},
          .outputs = {1, 1 + states},
          .attributes = "cell_clip direction hidden_size layout linear_before_reset",
          .infer = InferNarrowLayer,
          .run = RunNarrowLayer,
          .workspace_bytes = NarrowLayerWorkspace,
          .flops = NarrowLayerFlops};
}

constexpr OpDef kNarrowLayerOps[] = {
    {.name = fused::kWiden, .inputs = {1, 3}, .infer = InferWiden, .run = RunWiden},
    {.name = fused::kNarrowConv,
     .inputs = {2, 7},
     .attributes = "auto_pad dilations group kernel_shape pads strides planar_input "
                   "activation activation_alpha activation_beta",
     .infer = InferNarrowLayer,
     .run = RunNarrowLayer,
     .workspace_bytes = NarrowLayerWorkspace,
     .flops = NarrowLayerFlops,
     .input_rows = NarrowConvInputRows,
     .row_pace = WindowRowPace},
    {.name = fused::kNarrowMatMul,
     .inputs = {2, 7},
     .attributes = "transpose_b activation activation_alpha activation_beta",
     .infer = InferNarrowLayer,
     .run = RunNarrowLayer,
     .workspace_bytes = NarrowLayerWorkspace,
     .flops = NarrowLayerFlops},
    NarrowCellOp(fused::kNarrowRnn, 1),
    NarrowCellOp(fused::kNarrowGru, 1),
    NarrowCellOp(fused::kNarrowLstm, 2),
};

}  // namespace

Family<OpDef> NarrowLayerOps() { return kFamilyOf<kNarrowLayerOps>; }

}  // namespace lamina
