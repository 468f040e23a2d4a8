#pragma once

#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/quantized/encoding.h"
#include "kernels/cpu/simd/dispatch.h"
#include "ops/forms/window.h"

namespace lamina::cpu {

inline constexpr int kByteDepthwiseTile = 8;    // The most output pixels that are summed at once.
inline constexpr int kByteDepthwiseLanes = 16;  // The most channels.

// Some rows and channels of one image of a quantised depthwise convolution. One vector of channels
// at a time, input rows are decoded into a small ring of floats. Those hold sums of up to 258
// products exactly, and multiply faster than integers do where there is no depth to sum across.
struct ByteDepthwiseTask {
  const ImageWindow* window = nullptr;
  const LayerFinish* finish = nullptr;
  const uint8_t* input = nullptr;  // The image's.
  int64_t input_pitch = 0;
  const int8_t* weights = nullptr;  // [tap, channel]
  int64_t first_pixel = 0;          // Of the image, in the output.
  RowRange rows;
  Span channels;

  int64_t ring_rows = 0;   // A power of two.
  int64_t ring_width = 0;  // With room for the pads, and for whole tiles.
  float* ring = nullptr;
  float* tap_weights = nullptr;
  int64_t* tap_offsets = nullptr;
};

struct ByteDepthwiseRoutines {
  void (*run)(const ByteDepthwiseTask& task);
};
LAMINA_DECLARE_SIMD(ByteDepthwiseRoutines)

}  // namespace lamina::cpu
