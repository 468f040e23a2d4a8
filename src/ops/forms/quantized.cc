#include "ops/forms/quantized.h"

#include <algorithm>
#include <cmath>

namespace lamina {
namespace {

std::string_view ScaleAttribute(char name) {
  return name == 'a' ? "a_scale" : (name == 'b' ? "b_scale" : "y_scale");
}

std::string_view ZeroPointAttribute(char name) {
  return name == 'a' ? "a_zero_point" : (name == 'b' ? "b_zero_point" : "y_zero_point");
}

}  // namespace

Quantizer Quantizer::FromInputs(const Operation& op, int scale_input, DType dtype) {
  const int64_t zero_point = op.has_input(scale_input + 1) ? op.input(scale_input + 1).IntAt(0) : 0;
  return {dtype, static_cast<float>(op.input(scale_input).DoubleAt(0)),
          static_cast<int32_t>(zero_point)};
}

Quantizer Quantizer::FromAttributes(const Attributes& attributes, char name, DType dtype) {
  if (!IsByte(dtype)) ThrowInvalid("{} is not a quantised type", DTypeName(dtype));
  Quantizer quantizer{dtype, attributes.Float(ScaleAttribute(name))};
  const int64_t zero_point = attributes.Int(ZeroPointAttribute(name));
  if (!(quantizer.scale > 0) || zero_point < quantizer.lowest() ||
      zero_point > quantizer.highest()) {
    ThrowInvalid("a scale of {} and a zero point of {} are not valid", quantizer.scale, zero_point);
  }
  quantizer.zero_point = static_cast<int32_t>(zero_point);
  return quantizer;
}

Quantizer Quantizer::ForRange(float low, float high) {
  Quantizer quantizer{DType::kUint8, high > low ? (high - low) / 255 : 1};
  quantizer.zero_point = quantizer.Encode(-low);
  return quantizer;
}

void Quantizer::Write(Attributes& attributes, char name) const {
  attributes.Set(ScaleAttribute(name), scale);
  attributes.Set(ZeroPointAttribute(name), int64_t{zero_point});
  if (name == 'y') attributes.Set("y_dtype", static_cast<int64_t>(dtype));
}

int32_t Quantizer::lowest() const {
  return dtype == DType::kInt8 ? -128 : (dtype == DType::kInt16 ? -32768 : 0);
}

int32_t Quantizer::highest() const { return lowest() + (IsByte(dtype) ? 255 : 65535); }

int32_t Quantizer::Saturate(double steps) const {
  const double code = std::nearbyint(steps) + zero_point;
  return code > lowest() ? static_cast<int32_t>(std::min<double>(code, highest())) : lowest();
}

QuantizedResult QuantizedResult::Read(const Attributes& attributes) {
  QuantizedResult result{{DType::kFloat32}, Activation::Read(attributes)};
  if (!attributes.Has("y_dtype")) return result;
  result.quantizer =
      Quantizer::FromAttributes(attributes, 'y', DTypeFromOnnx(attributes.Int("y_dtype")));
  if (result.activation.kind > ActivationKind::kClip) {
    ThrowInvalid("the activation of a quantised result can only be a clip");
  }
  return result;
}

double QuantizedResult::Finish(double real) const {
  const double activated = activation.Apply(real);
  return is_real() ? activated : quantizer.Encode(static_cast<float>(activated));
}

bool IsPlainIntegerProduct(const Operation& op) {
  const auto is_single = [&op](int input) {
    return !op.has_input(input) ||
           (op.input(input).shape.is_static() && op.input(input).count() == 1);
  };
  const Shape& right = op.input(1).shape;
  if (right.rank() < 2 || !is_single(2) || !is_single(3)) return false;
  const int64_t depth = right[right.rank() - 2];
  return !IsKnown(depth) || (depth > 0 && depth <= fused::kMaxQuantizedDepth);
}

}  // namespace lamina
