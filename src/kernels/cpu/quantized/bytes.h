#pragma once

#include <cstdint>

#include "kernels/cpu/quantized/encoding.h"
#include "kernels/cpu/simd/dispatch.h"
#include "ops/forms/window.h"

// Loops over quantised tensors that have no weights.
namespace lamina::cpu {

struct ByteOperand {
  const uint8_t* data = nullptr;
  bool repeats = false;  // Its one element stands for all.
  ByteDecoding decoding;
};

struct RealRange {
  float low = 0;
  float high = 0;
};

// One output row of a pooling.
struct BytePoolRow {
  const ImageWindow* window = nullptr;
  const uint8_t* input = nullptr;  // The image's.
  int64_t input_pitch = 0;
  uint8_t* output = nullptr;  // The row's.
  int64_t output_pitch = 0;
  int64_t row = 0;
  ByteDecoding decoding;
  ByteEncoding encoding;  // These two are for averages.
  bool count_include_pad = false;
};

struct ByteRoutines {
  void (*quantize)(const float* from, int64_t count, const ByteEncoding& encoding, uint8_t* to);
  void (*dequantize)(const uint8_t* from, int64_t count, const ByteDecoding& decoding, float* to);
  RealRange (*range)(const float* values, int64_t count);  // Includes 0, and ignores NaN.
  using Combine = void (*)(const ByteOperand& a, const ByteOperand& b, int64_t count,
                           const ByteEncoding& encoding, uint8_t* to);
  Combine add;
  Combine multiply;
  void (*look_up)(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to);
  void (*max_pool)(const BytePoolRow& row);
  void (*average_pool)(const BytePoolRow& row);
};
LAMINA_DECLARE_SIMD(ByteRoutines)

}  // namespace lamina::cpu
