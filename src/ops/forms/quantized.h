#pragma once

#include <string_view>

#include "ops/activation.h"
#include "ops/op.h"

namespace lamina {

// How the integers of one tensor stand for real numbers.
struct Quantizer {
  DType dtype = DType::kUint8;
  float scale = 1;
  int32_t zero_point = 0;

  // From the one-element inputs `scale_input` and the next, which may be omitted.
  static Quantizer FromInputs(const Operation& op, int scale_input, DType dtype);
  // From the attributes NAME_scale and NAME_zero_point, checked. NAME is a, b or y.
  static Quantizer FromAttributes(const Attributes& attributes, char name, DType dtype);
  // DynamicQuantizeLinear's choice for values in [low, high], a range that includes 0.
  static Quantizer ForRange(float low, float high);
  void Write(Attributes& attributes, char name) const;  // For y, it writes y_dtype too.

  int32_t lowest() const;
  int32_t highest() const;
  float Decode(int64_t code) const { return static_cast<float>(code - zero_point) * scale; }
  int32_t Encode(float value) const { return Saturate(value / scale); }
  // Rounds a number of steps, ties to even, and adds the zero point. NaN gives the lowest code.
  int32_t Saturate(double steps) const;

  bool operator==(const Quantizer&) const = default;
};

constexpr bool IsByte(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kInt8; }

// The operators that the compiler makes out of quantised graphs. Their activations are uint8 or
// int8. A quantised result is Y = Encode(activation(real)), by the attributes y_dtype, y_scale and
// y_zero_point, and its activation can only be a clip.
namespace fused {

// real = x_scale * weight_scales * sum((X - x_zero_point) * (W - weight_zero_points?)) + bias?
// W is int8. The scales, zero points and bias hold one value for each output channel, and X's two
// are scalars. Without y_dtype the result is float32: activation(real + residual?).
// The convolution has lamina.Conv's layouts and attributes. The product has W as [N, K].
inline constexpr std::string_view kQuantizedConv = "lamina.QuantizedConv";
inline constexpr std::string_view kQuantizedMatMul = "lamina.QuantizedMatMul";
enum QuantizedInput {
  kQuantX,
  kQuantWeights,
  kQuantBias,
  kQuantResidual,
  kQuantWeightScales,
  kQuantWeightZeroPoints,
  kQuantXScale,
  kQuantXZeroPoint,
};
// The most products in one sum: 255 * 255 times this fits in an int32.
inline constexpr int64_t kMaxQuantizedDepth = 32768;

// real = A + B or A * B, broadcast, with A and B decoded by the attributes a_scale and so on.
inline constexpr std::string_view kQuantizedAdd = "lamina.QuantizedAdd";
inline constexpr std::string_view kQuantizedMul = "lamina.QuantizedMul";

// lamina.AveragePool of an image that is decoded like A. Without kernel_shape, it is global.
inline constexpr std::string_view kQuantizedAveragePool = "lamina.QuantizedAveragePool";

// Y = table[X's byte, read as unsigned]. The table has 256 uint8 or int8 entries.
inline constexpr std::string_view kLookup = "lamina.Lookup";

}  // namespace fused

// What a fused quantised operator does with its real results.
struct QuantizedResult {
  Quantizer quantizer;  // Its type is float32 for results that stay real.
  Activation activation;

  static QuantizedResult Read(const Attributes& attributes);  // Checks them.

  bool is_real() const { return quantizer.dtype == DType::kFloat32; }
  double Finish(double real) const;
};

// Whether a MatMulInteger has one zero point for each operand, and sums that may fit in int32.
bool IsPlainIntegerProduct(const Operation& op);

}  // namespace lamina
