#include <algorithm>
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/quantized.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

constexpr TypeSet kCodeTypes = {DType::kUint8, DType::kInt8, DType::kUint16, DType::kInt16};

int QuantizedAxis(const Operation& op) {
  return NormalizeAxis(op.attrs->Int("axis", 1), op.input(0).rank());
}

// The scale and zero point hold one value, one for each index of an axis, or one for each block.
void CheckQuantizerShapes(const Operation& op) {
  const Shape& scale = op.input(1).shape;
  const int64_t block = op.attrs->Int("block_size", 0);
  if (block < 0) ThrowInvalid("block_size is negative");
  if (!scale.is_static() || !op.input(0).shape.has_rank()) return;
  if (scale.element_count() == 1) return RequireOneElement(op, 2);
  Shape expected = op.input(0).shape;
  const int axis = QuantizedAxis(op);
  if (block == 0) {
    expected = {expected[axis]};
  } else {
    expected[axis] = IsKnown(expected[axis]) ? CeilDiv(expected[axis], block) : kUnknownDim;
  }
  RequireShape(op, 1, expected);
  RequireShape(op, 2, scale);
}

// Calls `convert` on each element, with the quantiser that applies to it.
void ConvertElements(const Operation& op, DType code_type,
                     FunctionRef<double(const Quantizer&, int64_t index)> convert) {
  const int64_t count = op.input(0).count();
  const bool uniform = op.input(1).count() == 1;
  const AxisSplit split =
      uniform ? AxisSplit{1, 1, count} : SplitAtAxis(op.input(0).shape, QuantizedAxis(op));
  const int64_t block = uniform ? 0 : op.attrs->Int("block_size", 0);
  const AxisSplit blocks = {split.outer, CeilDiv(split.length, std::max<int64_t>(block, 1)),
                            split.inner};
  for (int64_t line = 0; line < split.outer * split.length; ++line) {
    const int64_t position = line % split.length;
    const int64_t first =
        block > 0 ? blocks.Offset(line / split.length, position / block, 0) : position;
    Quantizer quantizer{code_type};
    for (int64_t inner = 0; inner < split.inner; ++inner) {
      if (inner == 0 || block > 0) {
        quantizer.scale = static_cast<float>(op.input(1).DoubleAt(first + inner));
        if (op.has_input(2))
          quantizer.zero_point = static_cast<int32_t>(op.input(2).IntAt(first + inner));
      }
      const int64_t index = line * split.inner + inner;
      WriteOutput(op, 0, index, convert(quantizer, index));
    }
  }
}

DType DeclaredType(const Operation& op, std::string_view attribute, DType fallback) {
  const int64_t code = op.attrs->Int(attribute, 0);
  return code != 0 ? DTypeFromOnnx(code) : fallback;
}

void InferQuantize(const Operation& op) {
  constexpr TypeSet kRealTypes = {DType::kFloat32, DType::kFloat16, DType::kBFloat16,
                                  DType::kInt32};
  RequireType(op, 0, kRealTypes);
  RequireType(op, 1, kRealTypes);
  DeclaredType(op, "precision", DType::kFloat32);
  const DType dtype =
      DeclaredType(op, "output_dtype", op.has_input(2) ? op.input(2).dtype : DType::kUint8);
  if (!kCodeTypes.Has(dtype)) ThrowUnsupportedType(dtype);
  RequireType(op, 2, {dtype});
  CheckQuantizerShapes(op);
  SetOutput(op, 0, dtype, op.input(0).shape);
}

void RunQuantize(const Operation& op, Workspace /*workspace*/) {
  const bool in_halves = DeclaredType(op, "precision", DType::kFloat32) == DType::kFloat16;
  const auto half = [](double value) { return ToFloat(ToFloat16(value)); };
  ConvertElements(op, op.output(0).dtype, [&](const Quantizer& quantizer, int64_t index) -> double {
    const double value = op.input(0).DoubleAt(index);
    if (in_halves) return quantizer.Saturate(half(half(value) / half(quantizer.scale)));
    return quantizer.Encode(static_cast<float>(value));
  });
}

void InferDequantize(const Operation& op) {
  RequireType(op, 0, kCodeTypes | TypeSet{DType::kInt32});
  RequireType(op, 1, {DType::kFloat32, DType::kFloat16, DType::kBFloat16});
  RequireSameType(op, 2);
  CheckQuantizerShapes(op);
  const DType dtype = DeclaredType(op, "output_dtype", op.input(1).dtype);
  if (!IsFloat(dtype)) ThrowInvalid("output_dtype must be floating-point");
  SetOutput(op, 0, dtype, op.input(0).shape);
}

void RunDequantize(const Operation& op, Workspace /*workspace*/) {
  ConvertElements(op, op.input(0).dtype, [&](const Quantizer& quantizer, int64_t index) -> double {
    return quantizer.Decode(op.input(0).IntAt(index));
  });
}

void InferDynamicQuantize(const Operation& op) {
  RequireType(op, 0, {DType::kFloat32});
  SetOutput(op, 0, DType::kUint8, op.input(0).shape);
  SetOutput(op, 1, DType::kFloat32, {});
  SetOutput(op, 2, DType::kUint8, {});
}

void RunDynamicQuantize(const Operation& op, Workspace /*workspace*/) {
  const std::span<const float> x(op.input(0).as<float>(), op.input(0).count());
  float low = 0;
  float high = 0;
  for (const float value : x) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const Quantizer quantizer = Quantizer::ForRange(low, high);
  std::transform(x.begin(), x.end(), op.output(0).as<uint8_t>(),
                 [&](float value) { return static_cast<uint8_t>(quantizer.Encode(value)); });
  WriteOutput(op, 1, 0, quantizer.scale);
  WriteOutput(op, 2, 0, quantizer.zero_point);
}

constexpr OpDef kQuantizationOps[] = {
    {.name = "QuantizeLinear",
     .since_opset = 10,
     .inputs = {2, 3},
     .attributes = "axis block_size output_dtype precision saturate",
     .infer = InferQuantize,
     .run = RunQuantize,
     .flops = OneFlopPerInput},
    {.name = "DequantizeLinear",
     .since_opset = 10,
     .inputs = {2, 3},
     .attributes = "axis block_size output_dtype",
     .infer = InferDequantize,
     .run = RunDequantize,
     .flops = OneFlopPerInput},
    {.name = "com.microsoft.QuantizeLinear",
     .inputs = {2, 3},
     .attributes = "axis",
     .infer = InferQuantize,
     .run = RunQuantize,
     .flops = OneFlopPerInput},
    {.name = "com.microsoft.DequantizeLinear",
     .inputs = {2, 3},
     .attributes = "axis",
     .infer = InferDequantize,
     .run = RunDequantize,
     .flops = OneFlopPerInput},
    {.name = "DynamicQuantizeLinear",
     .since_opset = 11,
     .outputs = {3, 3},
     .infer = InferDynamicQuantize,
     .run = RunDynamicQuantize,
     .flops = [](const Operation& op) { return 3 * OneFlopPerInput(op); }},
};

}  // namespace

Family<OpDef> QuantizationOps() { return kFamilyOf<kQuantizationOps>; }

}  // namespace lamina
