#pragma once

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

enum class FoldKind : uint8_t { kSum, kSumOfSquares, kMax, kMin };

struct FoldRoutines {
  // out[row] = the fold of a row, for `rows` dense rows of `length` floats.
  void (*fold_rows)(FoldKind kind, const float* in, int64_t rows, int64_t length, float* out);
  // out[column] = the fold of a column, for a dense matrix.
  void (*fold_columns)(FoldKind kind, const float* in, int64_t rows, int64_t columns, float* out);
  void (*divide)(float* values, int64_t count, float divisor);
};
LAMINA_DECLARE_SIMD(FoldRoutines)

// In both, `in` and `out` may be the same.
struct SoftmaxRoutines {
  void (*along_rows)(const float* in, float* out, int64_t rows, int64_t length, bool logarithm);
  void (*along_columns)(const float* in, float* out, int64_t pitch, int64_t rows, int64_t columns,
                        bool logarithm);
};
LAMINA_DECLARE_SIMD(SoftmaxRoutines)

// out = normalise(x + residual) * scale + bias, for each row. `out` may be `x` or `residual`.
struct NormRows {
  const float* x = nullptr;
  const float* residual = nullptr;  // May be null.
  const float* scale = nullptr;
  const float* bias = nullptr;  // May be null.
  float* out = nullptr;
  int64_t length = 0;
  // If 0, scale and bias have a value per column. Otherwise, one per row, repeating this often.
  int64_t channels = 0;
  float epsilon = 0;
  bool centred = true;
};

struct NormRoutines {
  void (*normalise)(const NormRows& rows, int64_t begin, int64_t end);
};
LAMINA_DECLARE_SIMD(NormRoutines)

}  // namespace lamina::cpu
