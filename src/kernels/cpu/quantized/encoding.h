#pragma once

#include <cstdint>

#include "ops/forms/quantized.h"

// Quantisers in the form that the vector code uses.
namespace lamina::cpu {

// A byte's value in steps is (byte ^ flip) - zero_point, which serves both signed and unsigned.
struct ByteDecoding {
  uint8_t flip = 0;
  int32_t zero_point = 0;
  float scale = 1;

  static ByteDecoding Of(const Quantizer& quantizer) {
    return {static_cast<uint8_t>(quantizer.dtype == DType::kInt8 ? 0x80 : 0),
            quantizer.zero_point - quantizer.lowest(), quantizer.scale};
  }
};

// A number of steps becomes the low byte of round(clamp(steps, low, high)) + zero_point.
struct ByteEncoding {
  float low = 0;
  float high = 0;
  int32_t zero_point = 0;
  float scale = 1;

  static ByteEncoding Of(const Quantizer& quantizer);
  static ByteEncoding Of(const QuantizedResult& result);  // Its clip narrows the range.
};

// How a quantised convolution or product makes results out of its sums, in one run.
struct LayerFinish {
  ByteDecoding input;
  const float* weight_scales = nullptr;
  const int8_t* weight_zero_points = nullptr;  // These three may be null.
  const float* bias = nullptr;
  const float* residual = nullptr;
  int64_t residual_pitch = 0;
  void* output = nullptr;
  int64_t output_pitch = 0;
  bool real_output = false;
  Activation activation;  // For a real output.
  ByteEncoding encoding;  // For a quantised one. Otherwise its scale is 1.

  static LayerFinish Of(const Operation& op, const QuantizedResult& result);
};

}  // namespace lamina::cpu
