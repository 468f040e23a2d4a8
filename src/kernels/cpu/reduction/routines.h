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
  // out[column] = the row of a column's first largest value or NaN. There are at most 2^24 rows,
  // unless there is only one column.
  void (*find_largest)(const float* in, int64_t rows, int64_t columns, int64_t* out);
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
  // If `planes` is 0, scale and bias have a value per column. Otherwise each row is that many
  // planes, with a value for each, and the values repeat after `channels` planes.
  int64_t planes = 0;
  int64_t channels = 0;
  float epsilon = 0;
  bool centred = true;
};

// LRN for one plane: out = x / (bias + scale * the sum of the squares of some planes)^power.
struct ResponseNorm {
  int64_t length = 0;
  float bias = 0;
  float scale = 0;
  float power = 0;
};

struct NormRoutines {
  void (*normalise_response)(const ResponseNorm& norm, const float* x, const float* neighbours,
                             int64_t planes, float* out);
  void (*normalise)(const NormRows& rows, int64_t begin, int64_t end);
};
LAMINA_DECLARE_SIMD(NormRoutines)

}  // namespace lamina::cpu
