// Convolutions and matrix products on 8-bit integers, as files spell them.
#include "ops/families/families.h"
#include "ops/families/image/convolve.h"
#include "ops/families/math/layer_rules.h"
#include "ops/families/quantized/integer_product.h"
#include "ops/forms/quantized.h"

namespace lamina {
namespace {

// QLinearConv, QLinearMatMul and QGemm all start with these.
enum LinearInput { kQx, kQxScale, kQxZero, kQw, kQwScale, kQwZero };
constexpr int kLinearOutputScale = 6;
constexpr int kLinearConvBias = 8;
constexpr int kQGemmBias = 6;
constexpr int kQGemmOutputScale = 7;

bool HasScales(const Operation& op) { return !op.def->name.ends_with("Integer"); }

ProductOperand FirstOperand(const Operation& op) {
  if (!HasScales(op)) return {&op.input(0), OptionalInput(op, 2)};
  return {&op.input(kQx), &op.input(kQxZero), &op.input(kQxScale), op.attrs->Flag("transA")};
}

ProductOperand SecondOperand(const Operation& op) {
  if (!HasScales(op)) return {&op.input(1), OptionalInput(op, 3)};
  return {&op.input(kQw), &op.input(kQwZero), &op.input(kQwScale), op.attrs->Flag("transB")};
}

DType LinearOutputType(const Operation& op) {
  if (!HasScales(op)) return DType::kInt32;
  const DType dtype = op.input(kLinearOutputScale + 1).dtype;
  RequireOneQuantizer(op, kLinearOutputScale, dtype);
  return dtype;
}

// An int32 result wraps, as the specification allows.
void WriteLinearOutput(const Operation& op, int64_t index, int64_t sum, double scale) {
  if (!HasScales(op)) {
    op.output(0).as<int32_t>()[index] = static_cast<int32_t>(sum);
    return;
  }
  const Quantizer y = Quantizer::FromInputs(op, kLinearOutputScale, op.output(0).dtype);
  WriteOutput(op, 0, index, y.Saturate(static_cast<double>(sum) * scale / y.scale));
}

Convolution ReadIntegerConv(const Operation& op) {
  return Convolution::Read(*op.attrs, ImageShape::Of(op.input(0).shape, ChannelOrder::kFirst),
                           SecondOperand(op).values->shape);
}

void InferIntegerConv(const Operation& op) {
  const Convolution convolution = ReadIntegerConv(op);
  const int weights = HasScales(op) ? kQw : 1;
  const int weight_zero_points = HasScales(op) ? kQwZero : 3;
  RequireType(op, 0, kByteTypes);
  RequireType(op, weights, kByteTypes);
  RequireSameType(op, kQxZero);
  RequireOneElement(op, kQxZero);
  RequireSameType(op, weight_zero_points, weights);
  RequireBroadcastsTo(op, weight_zero_points, {convolution.output_channels});
  if (HasScales(op)) {
    RequireOneQuantizer(op, kQxScale, op.input(0).dtype);
    RequireType(op, kQwScale, kFloatTypes);
    RequireBroadcastsTo(op, kQwScale, {convolution.output_channels});
    RequireType(op, kLinearConvBias, {DType::kInt32});
    RequireShape(op, kLinearConvBias, {convolution.output_channels});
  }
  SetOutput(op, 0, LinearOutputType(op), convolution.output().ToShape(ChannelOrder::kFirst));
}

void RunIntegerConv(const Operation& op, Workspace workspace) {
  const ProductOperand x = FirstOperand(op);
  const ProductOperand w = SecondOperand(op);
  const auto parameter = [](const TensorView* values, int64_t channel, double fallback) {
    return values != nullptr ? values->DoubleAt(values->count() > 1 ? channel : 0) : fallback;
  };
  const ImageIndex x_index(x.values->shape, ChannelOrder::kFirst);
  const ImageIndex y_index(op.output(0).shape, ChannelOrder::kFirst);
  const double x_zero_point = parameter(x.zero_points, 0, 0);
  const auto read = [&](ImagePoint at) { return x.values->DoubleAt(x_index(at)) - x_zero_point; };
  const auto write = [&](ImagePoint at, PatchSums sums) {
    const double sum = sums.products - sums.inputs * parameter(w.zero_points, at.channel, 0) +
                       parameter(OptionalInput(op, kLinearConvBias), at.channel, 0);
    WriteLinearOutput(op, y_index(at), static_cast<int64_t>(sum),
                      parameter(x.scales, 0, 1) * parameter(w.scales, at.channel, 1));
  };
  Convolve(ReadIntegerConv(op), *w.values, workspace, read, write);
}

IntegerProduct ReadIntegerProduct(const Operation& op) {
  return {FirstOperand(op), SecondOperand(op)};
}

void InferIntegerProduct(const Operation& op) {
  SetOutput(op, 0, LinearOutputType(op), ReadIntegerProduct(op).sizes().output);
}

void RunIntegerProduct(const Operation& op, Workspace workspace) {
  ReadIntegerProduct(op).Run(workspace, [&](int64_t index, int64_t sum, double scale) {
    WriteLinearOutput(op, index, sum, scale);
  });
}

void InferQGemm(const Operation& op) {
  RequireRank(op, kQx, 2);
  RequireRank(op, kQw, 2);
  const Shape shape = ReadIntegerProduct(op).sizes().output;
  RequireType(op, kQGemmBias, {DType::kInt32});
  RequireBroadcastsTo(op, kQGemmBias, shape);
  DType dtype = DType::kFloat32;
  if (op.has_input(kQGemmOutputScale + 1)) dtype = op.input(kQGemmOutputScale + 1).dtype;
  if (op.has_input(kQGemmOutputScale) || op.has_input(kQGemmOutputScale + 1)) {
    RequireOneQuantizer(op, kQGemmOutputScale, dtype);
  }
  SetOutput(op, 0, dtype, shape);
}

void RunQGemm(const Operation& op, Workspace workspace) {
  const TensorView& y = op.output(0);
  const double alpha = op.attrs->Float("alpha", 1);
  ReadIntegerProduct(op).Run(workspace, [&](int64_t index, int64_t sum, double scale) {
    if (const TensorView* bias = OptionalInput(op, kQGemmBias)) {
      sum += bias->IntAt(BroadcastSource(bias->shape, y.shape, index));
    }
    double value = alpha * scale * static_cast<double>(sum);
    if (IsByte(y.dtype)) {
      const Quantizer quantizer = Quantizer::FromInputs(op, kQGemmOutputScale, y.dtype);
      value = quantizer.Saturate(value / quantizer.scale);
    }
    WriteOutput(op, 0, index, value);
  });
}

constexpr OpDef IntegerConvOp(std::string_view name, Arity inputs) {
  return {
      .name = name,
      .since_opset = 10,
      .inputs = inputs,
      .attributes = "auto_pad dilations group kernel_shape pads strides",
      .infer = InferIntegerConv,
      .run = RunIntegerConv,
      .workspace_bytes = [](const Operation& op) { return ReadIntegerConv(op).workspace_bytes(); },
      .flops = [](const Operation& op) { return ReadIntegerConv(op).flops(); }};
}

int64_t IntegerProductWorkspace(const Operation& op) {
  return ReadIntegerProduct(op).workspace_bytes();
}

double IntegerProductFlops(const Operation& op) { return ReadIntegerProduct(op).sizes().flops(); }

constexpr OpDef IntegerProductOp(std::string_view name, Arity inputs) {
  return {.name = name,
          .since_opset = 10,
          .inputs = inputs,
          .infer = InferIntegerProduct,
          .run = RunIntegerProduct,
          .workspace_bytes = IntegerProductWorkspace,
          .flops = IntegerProductFlops};
}

constexpr OpDef kQuantizedLayerOps[] = {
    IntegerConvOp("ConvInteger", {2, 4}),
    IntegerConvOp("QLinearConv", {8, 9}),
    IntegerProductOp("MatMulInteger", {2, 4}),
    IntegerProductOp("QLinearMatMul", {8, 8}),
    {.name = "com.microsoft.QGemm",
     .inputs = {6, 9},
     .attributes = "alpha transA transB",
     .infer = InferQGemm,
     .run = RunQGemm,
     .workspace_bytes = IntegerProductWorkspace,
     .flops = IntegerProductFlops},
};

}  // namespace

Family<OpDef> QuantizedLayerOps() { return kFamilyOf<kQuantizedLayerOps>; }

}  // namespace lamina
