#pragma once

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"
#include "lamina/tensor.h"

namespace lamina::cpu {

constexpr int64_t PairsIn(int64_t numbers) { return numbers / 2 + numbers % 2; }

// Rows of floats, to be written as rows of pairs. Pitches are in floats, and so in pairs.
struct RowsToRound {
  DType dtype = DType::kBFloat16;  // Or float16.
  const float* from = nullptr;
  int64_t from_pitch = 0;
  float* to = nullptr;
  int64_t to_pitch = 0;
  int64_t rows = 0;
  int64_t numbers = 0;           // In each row.
  const float* scale = nullptr;  // A factor for each number of a row, or null.
};

struct RoundingRoutines {
  void (*round_rows)(const RowsToRound& rows);
  // The same, but the numbers of a row are `plane_pitch` apart.
  void (*round_planes)(const RowsToRound& rows, int64_t plane_pitch);
};
LAMINA_DECLARE_SIMD(RoundingRoutines)

}  // namespace lamina::cpu
