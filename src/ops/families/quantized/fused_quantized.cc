#include "ops/families/families.h"
#include "ops/families/image/convolve.h"
#include "ops/families/image/pool.h"
#include "ops/families/math/layer_rules.h"
#include "ops/families/quantized/integer_product.h"
#include "ops/forms/quantized.h"
#include "ops/forms/rows.h"

namespace lamina {
namespace {

void DeclareQuantizedLayer(const Operation& op, const Shape& shape, int64_t channels,
                           int64_t depth) {
  const QuantizedResult result = QuantizedResult::Read(*op.attrs);
  if (!op.input(fused::kQuantWeights).shape.is_static() || depth > fused::kMaxQuantizedDepth) {
    ThrowInvalid("it needs weights of known shape, with at most {} for each output",
                 fused::kMaxQuantizedDepth);
  }
  if (!op.has_input(fused::kQuantWeightScales)) ThrowInvalid("the weights have no scales");
  if (op.has_input(fused::kQuantResidual) && !result.is_real()) {
    ThrowInvalid("a quantised result cannot have a residual");
  }
  RequireOneQuantizer(op, fused::kQuantXScale, op.input(fused::kQuantX).dtype);
  RequireType(op, fused::kQuantWeights, {DType::kInt8});
  RequireType(op, fused::kQuantWeightZeroPoints, {DType::kInt8});
  for (const int input : {fused::kQuantBias, fused::kQuantResidual, fused::kQuantWeightScales}) {
    RequireType(op, input, {DType::kFloat32});
  }
  for (const int input :
       {fused::kQuantBias, fused::kQuantWeightScales, fused::kQuantWeightZeroPoints}) {
    RequireShape(op, input, {channels});
  }
  RequireShape(op, fused::kQuantResidual, shape);
  SetOutput(op, 0, result.quantizer.dtype, shape);
}

// The reference kernel of both layers. A product is a pointwise convolution of one long row.
void RunQuantizedLayer(const Operation& op, const Convolution& convolution, ChannelOrder order,
                       Workspace workspace) {
  const TensorView& x = op.input(fused::kQuantX);
  const Quantizer quantizer = Quantizer::FromInputs(op, fused::kQuantXScale, x.dtype);
  const QuantizedResult result = QuantizedResult::Read(*op.attrs);
  const ImageIndex x_index(
      {convolution.batch, convolution.input_channels, convolution.window.Sizes(&WindowAxis::input)},
      order);
  const ImageIndex y_index(convolution.output(), ChannelOrder::kLast);
  const auto optional = [&](int input, int64_t index) {
    return op.has_input(input) ? op.input(input).DoubleAt(index) : 0;
  };
  const auto read = [&](ImagePoint at) { return x.DoubleAt(x_index(at)) - quantizer.zero_point; };
  const auto write = [&](ImagePoint at, PatchSums sums) {
    const double sum =
        sums.products - sums.inputs * optional(fused::kQuantWeightZeroPoints, at.channel);
    const double real =
        sum * quantizer.scale * op.input(fused::kQuantWeightScales).DoubleAt(at.channel) +
        optional(fused::kQuantBias, at.channel) + optional(fused::kQuantResidual, y_index(at));
    WriteOutput(op, 0, y_index(at), result.Finish(real));
  };
  Convolve(convolution, op.input(fused::kQuantWeights), workspace, read, write);
}

Convolution ReadQuantizedConv(const Operation& op) {
  return Convolution::Read(*op.attrs, ImageShape::Of(op.input(0).shape, FusedInputOrder(*op.attrs)),
                           op.input(fused::kQuantWeights).shape);
}

void InferQuantizedConv(const Operation& op) {
  const Convolution convolution = ReadQuantizedConv(op);
  RequireFusedWindow(convolution.window);
  DeclareQuantizedLayer(op, convolution.output().ToShape(ChannelOrder::kLast),
                        convolution.output_channels, convolution.depth());
}

void InferQuantizedMatMul(const Operation& op) {
  const Shape weights = ShapeOfRank(op, fused::kQuantWeights, 2);
  DeclareQuantizedLayer(op, MatrixProduct::Of(op.input(0).shape, weights, false, true).output,
                        weights[0], weights[1]);
}

Convolution ProductAsConvolution(const Operation& op) {
  const Shape& x = op.input(0).shape;
  Convolution convolution{.batch = DimProduct(x, 0, x.rank() - 1),
                          .input_channels = x.back(),
                          .output_channels = op.input(fused::kQuantWeights).shape[0]};
  convolution.window.rank = 1;
  return convolution;
}

QuantizedResult ReadEncodedResult(const Operation& op) {
  const QuantizedResult result = QuantizedResult::Read(*op.attrs);
  if (result.is_real()) ThrowInvalid("the attribute 'y_dtype' is missing");
  return result;
}

Quantizer OperandQuantizer(const Operation& op, int input) {
  return Quantizer::FromAttributes(*op.attrs, input == 0 ? 'a' : 'b', op.input(input).dtype);
}

void InferQuantizedBinary(const Operation& op) {
  OperandQuantizer(op, 0);
  OperandQuantizer(op, 1);
  SetOutput(op, 0, ReadEncodedResult(op).quantizer.dtype,
            Broadcast(op.input(0).shape, op.input(1).shape));
}

void RunQuantizedBinary(const Operation& op, Workspace /*workspace*/) {
  const Quantizer quantizers[] = {OperandQuantizer(op, 0), OperandQuantizer(op, 1)};
  const QuantizedResult result = ReadEncodedResult(op);
  const bool multiplies = op.def->name == fused::kQuantizedMul;
  const int64_t count = op.output(0).count();
  for (int64_t index = 0; index < count; ++index) {
    const auto read = [&](int input) {
      const TensorView& x = op.input(input);
      return quantizers[input].Decode(x.IntAt(BroadcastSource(x.shape, op.output(0).shape, index)));
    };
    WriteOutput(op, 0, index, result.Finish(multiplies ? read(0) * read(1) : read(0) + read(1)));
  }
}

std::optional<RowRange> SameRowsOfFullInput(const Operation& op, int input, RowRange rows) {
  if (op.input(input).shape != op.output(0).shape) return std::nullopt;
  return rows;
}

void InferQuantizedPool(const Operation& op) {
  OperandQuantizer(op, 0);
  RequireRank(op, 0, 3, 4);
  Shape shape = GloballyPooled(op.input(0).shape, ChannelOrder::kLast);
  if (op.attrs->Has("kernel_shape")) {
    const Pooling pooling = Pooling::Read(op, ChannelOrder::kLast);
    RequireFusedWindow(pooling.window);
    shape = pooling.OutputShape();
  }
  SetOutput(op, 0, ReadEncodedResult(op).quantizer.dtype, shape);
}

void RunQuantizedPool(const Operation& op, Workspace /*workspace*/) {
  const Pooling pooling = Pooling::ReadOrGlobal(op, ChannelOrder::kLast);
  const Quantizer quantizer = OperandQuantizer(op, 0);
  const QuantizedResult result = ReadEncodedResult(op);
  const bool count_include_pad = op.attrs->Flag("count_include_pad");
  const auto read = [&](int64_t index) -> double {
    return quantizer.Decode(op.input(0).IntAt(index));
  };
  pooling.ForEachOutput([&](ImagePoint at, int64_t index) {
    WriteOutput(op, 0, index, result.Finish(pooling.Average(at, count_include_pad, read)));
  });
}

void InferLookup(const Operation& op) {
  RequireType(op, 0, kByteTypes);
  RequireType(op, 1, kByteTypes);
  RequireShape(op, 1, {256});
  SetOutput(op, 0, op.input(1).dtype, op.input(0).shape);
}

void RunLookup(const Operation& op, Workspace /*workspace*/) {
  const int64_t count = op.input(0).count();
  for (int64_t index = 0; index < count; ++index) {
    op.output(0).as<uint8_t>()[index] = op.input(1).as<uint8_t>()[op.input(0).as<uint8_t>()[index]];
  }
}

constexpr OpDef QuantizedBinaryOp(std::string_view name) {
  return {.name = name,
          .inputs = {2, 2},
          .attributes =
              "a_scale a_zero_point b_scale b_zero_point y_dtype y_scale y_zero_point "
              "activation activation_alpha activation_beta",
          .infer = InferQuantizedBinary,
          .run = RunQuantizedBinary,
          .flops = OneFlopPerOutput,
          .pointwise = true,
          .input_rows = SameRowsOfFullInput,
          .row_pace = RowForRow};
}

constexpr OpDef kFusedQuantizedOps[] = {
    {.name = fused::kQuantizedConv,
     .inputs = {2, 8},
     .attributes = "auto_pad dilations group kernel_shape pads strides planar_input y_dtype "
                   "y_scale y_zero_point activation activation_alpha activation_beta",
     .infer = InferQuantizedConv,
     .run =
         [](const Operation& op, Workspace workspace) {
           RunQuantizedLayer(op, ReadQuantizedConv(op), FusedInputOrder(*op.attrs), workspace);
         },
     .workspace_bytes = [](const Operation& op) { return ReadQuantizedConv(op).workspace_bytes(); },
     .flops = [](const Operation& op) { return ReadQuantizedConv(op).flops(); },
     .input_rows = ConvInputRows,
     .row_pace = WindowRowPace},
    {.name = fused::kQuantizedMatMul,
     .inputs = {2, 8},
     .attributes = "y_dtype y_scale y_zero_point activation activation_alpha activation_beta",
     .infer = InferQuantizedMatMul,
     .run =
         [](const Operation& op, Workspace workspace) {
           RunQuantizedLayer(op, ProductAsConvolution(op), ChannelOrder::kLast, workspace);
         },
     .workspace_bytes =
         [](const Operation& op) { return ProductAsConvolution(op).workspace_bytes(); },
     .flops = [](const Operation& op) { return ProductAsConvolution(op).flops(); }},
    QuantizedBinaryOp(fused::kQuantizedAdd),
    QuantizedBinaryOp(fused::kQuantizedMul),
    {.name = fused::kQuantizedAveragePool,
     .attributes = "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides "
                   "a_scale a_zero_point y_dtype y_scale y_zero_point activation activation_alpha "
                   "activation_beta",
     .infer = InferQuantizedPool,
     .run = RunQuantizedPool,
     .flops =
         [](const Operation& op) { return Pooling::ReadOrGlobal(op, ChannelOrder::kLast).flops(); },
     .input_rows = WindowInputRows,
     .row_pace = WindowRowPace},
    {.name = fused::kLookup,
     .inputs = {2, 2},
     .infer = InferLookup,
     .run = RunLookup,
     .input_rows = SameRowsOfFullInput,
     .row_pace = RowForRow},
};

}  // namespace

Family<OpDef> FusedQuantizedOps() { return kFamilyOf<kFusedQuantizedOps>; }

}  // namespace lamina
