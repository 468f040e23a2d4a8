#pragma once

#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/quantized/encoding.h"
#include "kernels/cpu/simd/dispatch.h"
#include "ops/forms/window.h"

// Quantised 3x3 convolutions by Winograd's F(2x2, 3x3), for processors that multiply 16-bit words
// and not bytes. Every step is in integers, so the sums are exactly those of the direct method.
// Weights are transformed as they are used, and so keep the size and packing of dot.h.
namespace lamina::cpu {

// A product of transformed values is at most 765 * 510, and six of them must add up in 31 bits.
inline constexpr int64_t kByteWinogradMostInputs = 896;
inline constexpr int64_t kByteWinogradInputGrain = 16;

// The scratch memory for a block of tiles. Each array has a matrix for each of a patch's positions,
// and a spare cache line after it, which keeps the matrices in different cache sets.
struct ByteWinogradScratch {
  static constexpr int kPositions = 16;
  static constexpr int64_t kSliceInputs = 64;  // Input channels that are summed in one pass.
  static constexpr int64_t kOutputs = 16;      // Output channels: one panel.
  static constexpr int64_t kWeightPitch = kSliceInputs * kOutputs + kAlignment / sizeof(int16_t);

  int64_t patch_pitch() const { return tiles * kSliceInputs + kAlignment / sizeof(int16_t); }
  int64_t product_pitch() const { return tiles * kOutputs + kAlignment / sizeof(int32_t); }

  int64_t tiles = 0;
  int16_t* patches = nullptr;   // [slice][position][tile][input]
  int16_t* weights = nullptr;   // [position][pair of inputs][output][2]
  int32_t* products = nullptr;  // [position][tile][output]
};

// The first output of a tile, and how many of its two rows and columns are wanted.
struct ByteWinogradTile {
  int64_t image = 0;
  int64_t y = 0;
  int64_t x = 0;
  int rows = 0;
  int columns = 0;
};

struct ByteWinogradTask {
  const ImageWindow* window = nullptr;
  const LayerFinish* finish = nullptr;
  const uint8_t* input = nullptr;
  int64_t input_pitch = 0;
  const int8_t* panels = nullptr;
  int64_t panel_bytes = 0;
  std::span<const ByteWinogradTile> tiles;
  Span channels;  // Of the output. The first starts a panel.
  ByteWinogradScratch scratch;
};

struct ByteWinogradRoutines {
  void (*run)(const ByteWinogradTask& task);
};
LAMINA_DECLARE_SIMD_IN(avx2, ByteWinogradRoutines)  // Reached through DotEngine::winograd.

}  // namespace lamina::cpu
