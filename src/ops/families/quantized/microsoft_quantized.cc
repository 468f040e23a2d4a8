// The operators of ONNX Runtime's quantiser that decode their inputs, apply a float operator and
// encode its result. Each tensor is followed by its scale and zero point.
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/image/pool.h"
#include "ops/families/math/layer_rules.h"
#include "ops/families/quantized/integer_product.h"
#include "ops/forms/quantized.h"
#include "ops/forms/softmax.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

void RequireCodedInput(const Operation& op, int input, DType dtype) {
  if (!op.has_input(input)) ThrowInvalid("input {} is required", input);
  RequireType(op, input, {dtype});
  RequireOneQuantizer(op, input + 1, dtype);
}

float DecodedInput(const Operation& op, int input, int64_t index) {
  const TensorView& x = op.input(input);
  return Quantizer::FromInputs(op, input + 1, x.dtype).Decode(x.IntAt(index));
}

float DecodedBroadcast(const Operation& op, int input, int64_t output_index) {
  return DecodedInput(op, input,
                      BroadcastSource(op.input(input).shape, op.output(0).shape, output_index));
}

void EncodeOutput(const Operation& op, int scale_input, int64_t index, double value) {
  const Quantizer quantizer = Quantizer::FromInputs(op, scale_input, op.output(0).dtype);
  WriteOutput(op, 0, index, quantizer.Encode(static_cast<float>(value)));
}

void EncodeEachOutput(const Operation& op, int scale_input, FunctionRef<double(int64_t)> value) {
  const int64_t count = op.output(0).count();
  for (int64_t index = 0; index < count; ++index)
    EncodeOutput(op, scale_input, index, value(index));
}

void InferQLinearUnary(const Operation& op) {
  RequireCodedInput(op, 0, op.input(0).dtype);
  RequireOneQuantizer(op, 3, op.input(0).dtype);
  InferLikeInput(op);
}

template <ActivationKind kKind>
void RunQLinearActivation(const Operation& op, Workspace /*workspace*/) {
  const Activation activation{kKind, op.attrs->Float("alpha", 0.01F)};
  EncodeEachOutput(op, 3,
                   [&](int64_t index) { return activation.Apply(DecodedInput(op, 0, index)); });
}

// Two broadcast tensors, starting at input `first`, and then the result's quantiser.
void InferQLinearPair(const Operation& op, int first) {
  const DType dtype = op.input(first).dtype;
  RequireCodedInput(op, first, dtype);
  RequireCodedInput(op, first + 3, dtype);
  RequireOneQuantizer(op, first + 6, dtype);
  SetOutput(op, 0, dtype, Broadcast(op.input(first).shape, op.input(first + 3).shape));
}

template <bool kMultiply>
void RunQLinearBinary(const Operation& op, Workspace /*workspace*/) {
  EncodeEachOutput(op, 6, [&](int64_t index) -> double {
    const float a = DecodedBroadcast(op, 0, index);
    const float b = DecodedBroadcast(op, 3, index);
    return kMultiply ? a * b : a + b;
  });
}

void InferQLinearWhere(const Operation& op) {
  RequireType(op, 0, kBoolType);
  InferQLinearPair(op, 1);
  op.output(0).shape = Broadcast(op.output(0).shape, op.input(0).shape);
}

void RunQLinearWhere(const Operation& op, Workspace /*workspace*/) {
  const TensorView& condition = op.input(0);
  EncodeEachOutput(op, 7, [&](int64_t index) -> double {
    const int64_t chosen =
        condition.IntAt(BroadcastSource(condition.shape, op.output(0).shape, index));
    return DecodedBroadcast(op, chosen != 0 ? 1 : 4, index);
  });
}

Pooling ReadQLinearPooling(const Operation& op) {
  const ChannelOrder order =
      op.attrs->Flag("channels_last") ? ChannelOrder::kLast : ChannelOrder::kFirst;
  return Pooling::ReadOrGlobal(op, order);
}

void InferQLinearPool(const Operation& op) {
  InferQLinearUnary(op);
  if (op.def->name.ends_with("GlobalAveragePool")) {
    const bool last = op.attrs->Flag("channels_last");
    op.output(0).shape =
        GloballyPooled(op.input(0).shape, last ? ChannelOrder::kLast : ChannelOrder::kFirst);
  } else {
    if (!op.attrs->Has("kernel_shape")) ThrowInvalid("the attribute 'kernel_shape' is missing");
    op.output(0).shape = ReadQLinearPooling(op).OutputShape();
  }
}

void RunQLinearPool(const Operation& op, Workspace /*workspace*/) {
  const Pooling pooling = ReadQLinearPooling(op);
  const bool count_include_pad = op.attrs->Flag("count_include_pad");
  const auto read = [&](int64_t index) -> double { return DecodedInput(op, 0, index); };
  pooling.ForEachOutput([&](ImagePoint at, int64_t index) {
    EncodeOutput(op, 3, index, pooling.Average(at, count_include_pad, read));
  });
}

// The attribute `opset` says which version of Softmax it stands for.
AxisSplit QLinearSoftmaxLines(Operation op) {
  op.opset = op.attrs->Int("opset") < 13 ? 12 : 13;
  return SoftmaxLines(op);
}

void InferQLinearSoftmax(const Operation& op) {
  InferQLinearUnary(op);
  if (op.input(0).shape.is_static() && op.input(0).count() > 0) QLinearSoftmaxLines(op);
}

void RunQLinearSoftmax(const Operation& op, Workspace workspace) {
  const AxisSplit lines = QLinearSoftmaxLines(op);
  const std::span<double> line = workspace.Take<double>(lines.length);
  ForEachIndex({lines.outer, lines.inner}, [&](const Shape& at) {
    for (int64_t k = 0; k < lines.length; ++k)
      line[k] = DecodedInput(op, 0, lines.Offset(at[0], k, at[1]));
    SoftmaxInPlace(line);
    for (int64_t k = 0; k < lines.length; ++k)
      EncodeOutput(op, 3, lines.Offset(at[0], k, at[1]), line[k]);
  });
}

// The result's quantiser comes first.
void InferQLinearConcat(const Operation& op) {
  if (op.input_count() % 3 != 2) ThrowInvalid("each tensor needs a scale and a zero point");
  const DType dtype = op.input(1).dtype;
  RequireOneQuantizer(op, 0, dtype);
  Shape joined = Shape::UnknownRank();
  int64_t length = 0;
  for (int input = 2; input < op.input_count(); input += 3) {
    RequireCodedInput(op, input, dtype);
    Shape part = op.input(input).shape;
    if (!part.has_rank()) {
      length = kUnknownDim;
      continue;
    }
    const int axis = NormalizeAxis(op.attrs->Int("axis"), part.rank());
    length = AddDims(length, part[axis]);
    part[axis] = kUnknownDim;
    joined = MergeShapes(joined, part);
  }
  if (joined.has_rank()) joined[NormalizeAxis(op.attrs->Int("axis"), joined.rank())] = length;
  SetOutput(op, 0, dtype, joined);
}

void RunQLinearConcat(const Operation& op, Workspace /*workspace*/) {
  const int axis = NormalizeAxis(op.attrs->Int("axis"), op.output(0).rank());
  const AxisSplit split = SplitAtAxis(op.output(0).shape, axis);
  int64_t output = 0;
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int input = 2; input < op.input_count(); input += 3) {
      const int64_t run = op.input(input).shape[axis] * split.inner;
      for (int64_t index = outer * run; index < (outer + 1) * run; ++index) {
        EncodeOutput(op, 0, output++, DecodedInput(op, input, index));
      }
    }
  }
}

constexpr OpDef kMicrosoftQuantizedOps[] = {
    {.name = "com.microsoft.QLinearAdd",
     .inputs = {2, 8},
     .infer = [](const Operation& op) { InferQLinearPair(op, 0); },
     .run = RunQLinearBinary<false>,
     .flops = OneFlopPerOutput},
    {.name = "com.microsoft.QLinearMul",
     .inputs = {2, 8},
     .infer = [](const Operation& op) { InferQLinearPair(op, 0); },
     .run = RunQLinearBinary<true>,
     .flops = OneFlopPerOutput},
    {.name = "com.microsoft.QLinearWhere",
     .inputs = {9, 9},
     .infer = InferQLinearWhere,
     .run = RunQLinearWhere},
    {.name = "com.microsoft.QLinearSigmoid",
     .inputs = {2, 5},
     .infer = InferQLinearUnary,
     .run = RunQLinearActivation<ActivationKind::kSigmoid>,
     .flops = OneFlopPerOutput},
    {.name = "com.microsoft.QLinearLeakyRelu",
     .inputs = {2, 5},
     .attributes = "alpha",
     .infer = InferQLinearUnary,
     .run = RunQLinearActivation<ActivationKind::kLeakyRelu>,
     .flops = OneFlopPerOutput},
    {.name = "com.microsoft.QLinearGlobalAveragePool",
     .inputs = {5, 5},
     .attributes = "channels_last",
     .infer = InferQLinearPool,
     .run = RunQLinearPool,
     .flops = OneFlopPerInput},
    {.name = "com.microsoft.QLinearAveragePool",
     .inputs = {2, 5},
     .attributes = "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
     .infer = InferQLinearPool,
     .run = RunQLinearPool,
     .flops = [](const Operation& op) { return ReadQLinearPooling(op).flops(); }},
    {.name = "com.microsoft.QLinearSoftmax",
     .inputs = {2, 5},
     .attributes = "axis opset",
     .infer = InferQLinearSoftmax,
     .run = RunQLinearSoftmax,
     .workspace_bytes =
         [](const Operation& op) {
           return Workspace::BytesFor<double>(QLinearSoftmaxLines(op).length);
         },
     .flops = [](const Operation& op) { return 4 * OneFlopPerOutput(op); }},
    {.name = "com.microsoft.QLinearConcat",
     .inputs = {5, Arity::kAny},
     .attributes = "axis",
     .infer = InferQLinearConcat,
     .run = RunQLinearConcat},
};

}  // namespace

Family<OpDef> MicrosoftQuantizedOps() { return kFamilyOf<kMicrosoftQuantizedOps>; }

}  // namespace lamina
