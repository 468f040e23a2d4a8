#pragma once

#include <string_view>

#include "ops/fused.h"

// The operators on weights that are stored in fewer bits than they are computed in. Such a weight
// is (code - zero_point?) * scale?, in float32. Codes are float16, bfloat16, int8 or uint8. Scales
// and zero points are float32, and have the same shape if both are given. Only bytes have zero
// points.
namespace lamina::fused {

// Y is the weights. The scales and zero points broadcast to the codes.
inline constexpr std::string_view kWiden = "lamina.Widen";
enum WidenInput { kWidenCodes, kWidenScales, kWidenZeroPoints };

// lamina.Conv and lamina.MatMul with codes for weights, and two more inputs. Those have
// one element, or one for each output channel. The product's B is a single matrix, and it has
// neither `alpha` nor `transpose_a`.
inline constexpr std::string_view kNarrowConv = "lamina.NarrowConv";
inline constexpr std::string_view kNarrowMatMul = "lamina.NarrowMatMul";
enum NarrowInput { kNarrowCodes = 1, kNarrowScales = 5, kNarrowZeroPoints };

// ONNX's recurrent layers with codes for W and R. Each of the two has such a pair of inputs, with
// one element or one for each row of each direction. The gates have their default functions.
inline constexpr std::string_view kNarrowRnn = "lamina.NarrowRNN";
inline constexpr std::string_view kNarrowGru = "lamina.NarrowGRU";
inline constexpr std::string_view kNarrowLstm = "lamina.NarrowLSTM";
// The input with the scales of kRnnWeights or kRnnRecurrentWeights.
constexpr int RecurrentScalesInput(int weights) { return 6 + 2 * weights; }

}  // namespace lamina::fused
