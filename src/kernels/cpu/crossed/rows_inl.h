#pragma once

// Copying and scaling the rows of A, for crossed_simd.cc.

#include <bit>

#include "kernels/cpu/crossed/crossed.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN

// Narrower vectors leave too few registers, or their cores too few ports, for crossing to pay.
inline constexpr bool kCrosses = kLanes == 16;

// Where a row's facts lie, counted from its first number.
enum RowHeader : int { kRowTerm = -3, kRowScale = -2, kRowIsCrossed = -1 };

// One slice of a row of A, in segments of one length.
struct RowSlice {
  const float* scales = nullptr;  // B's, by its rows.
  int64_t segments = 1;
  int64_t segment_pitch = 0;
  int64_t depth = 0;
  float least_support = 0;

  int64_t numbers() const { return segments * depth; }
};

// Leaves the sum of the sizes in the header's term, and that of the squares in its scale.
LAMINA_INLINE void CopyRow(const float* from, const RowSlice& slice, float* row) {
  Vec sizes = Zero();
  Vec squares = Zero();
  const auto take = [&](Vec numbers, float* to) {
    Store(numbers, to);
    sizes += Abs(numbers);
    squares = MulAdd(numbers, numbers, squares);
  };
  const int64_t depth = slice.depth;
  const int64_t end = slice.numbers();
  for (int64_t first = 0; first < end; first += depth, from += slice.segment_pitch) {
    const float* scales = slice.scales + first;
    int64_t index = 0;
    for (; index + kLanes <= depth; index += kLanes) {
      take(Load(from + index) * Load(scales + index), row + first + index);
    }
    if (index == depth) continue;
    take(LoadFirst(from + index, depth - index) * LoadFirst(scales + index, depth - index),
         row + first + index);
  }
  Store(Zero(), row + end);  // ScaleRow reads whole vectors, and one number more.
  row[kRowTerm] = SumOfLanes(sizes);
  row[kRowScale] = SumOfLanes(squares);
}

// Gives minus the sum of x0 x1, after scaling.
LAMINA_INLINE float ScaleRow(float* row, int64_t numbers, float factor) {
  static constexpr float kFirstOfPairs[] = {0, 0, -1, 0, 0, 0, -1, 0, 0, 0, -1, 0, 0, 0, -1, 0};
  Vec products = Zero();
  for (int64_t index = 0; index < numbers; index += kLanes) {
    const Vec values = Load(row + index);
    products = MulAdd(values, Load(row + index + 1), products);
    Store(values * Splat(factor), row + index);
  }
  return SumOfLanes(products * Load(kFirstOfPairs)) * (factor * factor);
}

// Decides how a copied row is to be multiplied, scales it for that, and completes its header.
LAMINA_INLINE void SettleRow(const RowSlice& slice, float* row) {
  const int64_t numbers = slice.numbers();
  const float size = row[kRowTerm];
  const float squares = row[kRowScale];
  const bool is_crossed = kCrosses && squares > 0x1p-60F && squares < 0x1p60F &&
                          size * size >= slice.least_support * squares;
  row[kRowIsCrossed] = is_crossed || (kCrosses && size == 0) ? 1 : 0;
  row[kRowTerm] = 0;
  if (is_crossed) {
    const uint32_t exponent = std::bit_cast<uint32_t>(squares / static_cast<float>(numbers)) >> 23;
    const uint32_t root = exponent / 2 + 64;  // Of the mean square, with the exponent's bias.
    row[kRowScale] = std::bit_cast<float>(root << 23);
    row[kRowTerm] = ScaleRow(row, numbers, std::bit_cast<float>((254 - root) << 23));
  } else if (size < 0x1p100F) {
    row[kRowScale] = size == 0 ? 0 : 1;
  } else {
    // The scaled weights are larger than the real ones, and must not cause an overflow.
    row[kRowScale] = 0x1p24F;
    ScaleRow(row, numbers, 0x1p-24F);
  }
}

LAMINA_SIMD_END
