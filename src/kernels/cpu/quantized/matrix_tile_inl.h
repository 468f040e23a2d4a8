#pragma once

// The tile for ARM's smmla, which multiplies two rows by two channels over eight steps: twice the
// products of an sdot. It reads the usual lines of weights, and interleaves two of them in
// registers.

#include "kernels/cpu/simd/dot_units.h"

#if defined(LAMINA_SIMD_NEON)
LAMINA_SIMD_BEGIN

// Three pairs of rows by a panel's eight pairs of channels take 24 of the 32 registers.
inline constexpr int kMatrixRowPairs = 3;
inline constexpr int kMatrixChannelPairs = kDotPanelColumns / 2;
using MatrixSums = int32x4_t[kMatrixRowPairs][kMatrixChannelPairs];

// Volatile for the reason that SdotUnit's statements are.
LAMINA_INLINE void AddMatrixProducts(int32x4_t& sums, int32x4_t rows, int32x4_t channels) {
  asm volatile(".arch armv8.2-a+crypto+i8mm\n\tsmmla %0.4s, %1.16b, %2.16b"
               : "+w"(sums)
               : "w"(rows), "w"(channels));
}

LAMINA_INLINE int32x4_t LoadMatrixWeights(const int8_t* from) {
  int32x4_t weights;
  asm volatile("ldr %q0, %1" : "=w"(weights) : "m"(*reinterpret_cast<const int8_t(*)[16]>(from)));
  return weights;
}

// kLines is 1 for the last line of a segment that has an odd number: zeros then follow it.
template <int kLines>
LAMINA_INLINE void AddMatrixLines(const int8_t* line, const uint8_t* const* rows, int64_t offset,
                                  MatrixSums& sums) {
  const auto load_row = [offset](const uint8_t* row) {
    if constexpr (kLines == 2) return vreinterpret_s32_u8(vld1_u8(row + offset));
    return vcreate_s32(LoadAll<uint32_t>(row + offset));
  };
  int32x4_t inputs[kMatrixRowPairs];
  LAMINA_UNROLL for (int pair = 0; pair < kMatrixRowPairs; ++pair) {
    inputs[pair] = vcombine_s32(load_row(rows[2 * pair]), load_row(rows[2 * pair + 1]));
  }
  LAMINA_UNROLL for (int quad = 0; quad < kMatrixChannelPairs / 2; ++quad) {
    const int32x4_t first = LoadMatrixWeights(line + 16 * quad);
    const int32x4_t second = LoadMatrixWeights(line + 16 * quad + (kLines - 1) * kDotLineBytes);
    const int32x4_t low = vzip1q_s32(first, second);
    const int32x4_t high = vzip2q_s32(first, second);
    LAMINA_UNROLL for (int pair = 0; pair < kMatrixRowPairs; ++pair) {
      AddMatrixProducts(sums[pair][2 * quad], inputs[pair], low);
      AddMatrixProducts(sums[pair][2 * quad + 1], inputs[pair], high);
    }
  }
}

// Six rows of the panel that starts at `first_column`.
inline void MultiplyMatrixTile(const DotBlock& block, int first_row, int first_column) {
  MatrixSums sums;
  const uint8_t* rows[2 * kMatrixRowPairs];
  LAMINA_UNROLL for (int row = 0; row < 2 * kMatrixRowPairs; ++row) {
    rows[row] = block.rows[first_row + row];
    LAMINA_UNROLL for (int32x4_t& sum : sums[row / 2]) sum = vdupq_n_s32(0);
  }
  const int8_t* line =
      block.panels + first_column / kDotPanelColumns * block.panel_bytes + kDotLineBytes;
  const int64_t lines = block.lines;
  for (int64_t offset : block.segments) {
    for (const int64_t end = offset + lines / 2 * 8; offset != end; offset += 8) {
      AddMatrixLines<2>(line, rows, offset, sums);
      line += 2 * kDotLineBytes;
    }
    if (lines % 2 == 0) continue;
    AddMatrixLines<1>(line, rows, offset, sums);
    line += kDotLineBytes;
  }
  int32_t* const tile = block.sums + first_row * kDotBlockColumns + first_column;
  LAMINA_UNROLL for (int pair = 0; pair < kMatrixRowPairs; ++pair) {
    LAMINA_UNROLL for (int channels = 0; channels < kMatrixChannelPairs; channels += 2) {
      const int64x2_t low = vreinterpretq_s64_s32(sums[pair][channels]);
      const int64x2_t high = vreinterpretq_s64_s32(sums[pair][channels + 1]);
      int32_t* const upper = tile + 2 * pair * kDotBlockColumns + 2 * channels;
      vst1q_s32(upper, vreinterpretq_s32_s64(vzip1q_s64(low, high)));
      vst1q_s32(upper + kDotBlockColumns, vreinterpretq_s32_s64(vzip2q_s64(low, high)));
    }
  }
}

LAMINA_SIMD_END
#endif
