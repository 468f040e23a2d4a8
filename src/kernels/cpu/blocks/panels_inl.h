#pragma once

// What the integer and the float products share: reading panels, and finishing sums.

#include "kernels/cpu/blocks/routines.h"
#include "kernels/cpu/simd/half_bits.h"
#include "kernels/cpu/simd/lanes.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN

inline constexpr int kPanelVectors = kBlockPanelColumns / kLanes;

// One row reads its weights once, so it waits for memory unless they are asked for this far ahead.
// That runs on into the next layer's, which follow in the program.
inline constexpr int64_t kBlockPrefetchBytes = 3072;

LAMINA_INLINE Reals MulAddReals(Reals a, Reals b, Reals c) {
  return SameBits<Reals>(MulAdd(SameBits<Vec>(a), SameBits<Vec>(b), SameBits<Vec>(c)));
}

// These read a vector's worth of a block's header, from column `lane` of the panel on.
LAMINA_INLINE Reals LoadBlockScales(const BlockLayout& layout, const uint8_t* header, int lane) {
  if (!layout.half_scales) return LoadAll<Reals>(header + 4 * lane);
  const uint8_t* halves = header + 2 * lane;
  Reals scales;
#if defined(LAMINA_SIMD_AVX512)
  scales = _mm512_maskz_cvtph_ps(0xFFFF, LoadAll<__m256i>(halves));
#elif defined(LAMINA_SIMD_AVX2)
  asm("vcvtph2ps %1, %0" : "=x"(scales) : "x"(LoadAll<__m128i>(halves)));
#elif defined(LAMINA_SIMD_NEON)
  scales = vcvt_f32_f16(LoadAll<float16x4_t>(halves));
#else
  for (int index = 0; index < kLanes; ++index) {
    scales[index] = WidenHalf(LoadAll<uint16_t>(halves + 2 * index));
  }
#endif
  return scales;
}

template <int kBits>
LAMINA_INLINE Reals LoadZeroPoints(const BlockLayout& layout, const uint8_t* header, int lane) {
  using ZeroPoints = BlockLayout::ZeroPoints;
  const uint8_t* from = header + layout.scale_bytes();
  if (layout.zero_points == ZeroPoints::kNone) return AllReals(1 << (kBits - 1));
  if (layout.zero_points == ZeroPoints::kFloats) return LoadAll<Reals>(from + 4 * lane);
  if constexpr (kBits == 8) return ToReals(Widen(LoadAll<LaneBytes>(from + lane)));
  static constexpr int32_t kShifts[] = {0, 4, 8, 12, 16, 20, 24, 28, 0, 4, 8, 12, 16, 20, 24, 28};
  static constexpr int32_t kInSecondWord[] = {0,  0,  0,  0,  0,  0,  0,  0,
                                              -1, -1, -1, -1, -1, -1, -1, -1};
  const Ints in_second = LoadAll<Ints>(kInSecondWord + lane);
  const Ints words =
      (LoadAll<int32_t>(from) & ~in_second) | (LoadAll<int32_t>(from + 4) & in_second);
  return ToReals((words >> LoadAll<Ints>(kShifts + lane)) & 15);
}

template <int kBits>
LAMINA_INLINE void PrefetchStep(const uint8_t* step) {
  LAMINA_UNROLL for (int line = 0; line < kBits / 2; ++line) {
    PrefetchToL1(step + kBlockPrefetchBytes + line * kGroupBytes);
  }
}

// Makes results of the sums of some rows, [rows][width], which it overwrites.
inline void FinishBlockStrip(const BlockProduct& product, int64_t first_row, int64_t rows,
                             int64_t first_column, float* sums,
                             int64_t width = kBlockStripColumns) {
  const int64_t columns = std::min<int64_t>(product.column_end - first_column, width);
  const bool activates = product.activation.kind != ActivationKind::kNone;
  const auto operand = [&](const float* from, int64_t pitch, int64_t row, int64_t column) {
    return from + (first_row + row) * pitch + first_column + column;
  };
  const auto add_terms = [&](int64_t row, int64_t column) __attribute__((always_inline)) {
    Reals values = LoadAll<Reals>(sums + row * width + column);
    if (product.bias != nullptr) {
      values += LoadSome<Reals>(operand(product.bias, 0, row, column), columns - column);
    }
    if (product.residual != nullptr) {
      values += LoadSome<Reals>(operand(product.residual, product.residual_pitch, row, column),
                                columns - column);
    }
    return values;
  };
  if (activates) {
    for (int64_t row = 0; row < rows && (product.bias || product.residual); ++row) {
      for (int64_t column = 0; column < columns; column += kLanes) {
        StoreAll(add_terms(row, column), sums + row * width + column);
      }
    }
    Activate(product.activation, sums, sums, columns, rows, width);
  }
  for (int64_t row = 0; row < rows; ++row) {
    float* y = product.y + (first_row + row) * product.y_pitch + first_column;
    for (int64_t column = 0; column < columns; column += kLanes) {
      Reals values =
          activates ? LoadAll<Reals>(sums + row * width + column) : add_terms(row, column);
      if (product.gate != nullptr) {
        values *= LoadSome<Reals>(operand(product.gate, product.gate_pitch, row, column),
                                  columns - column);
      }
      StoreSome(values, y + column, columns - column);
    }
  }
}

LAMINA_SIMD_END
