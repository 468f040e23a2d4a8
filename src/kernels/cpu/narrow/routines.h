#pragma once

#include "kernels/cpu/matmul/gemm.h"

namespace lamina::cpu {

// Up to this many rows use each weight too seldom to repay storing it once it is widened.
inline constexpr int64_t kFewRows = 4;

struct NarrowRoutines {
  // Widens `count` codes in a row. `readable` is how many there are from the first to the end of
  // their tensor.
  void (*widen_run)(const Codes& codes, int64_t count, int64_t readable, float* to);
  // Writes the panels of the slice that starts at `first_row`, from `column_begin` up to the one
  // that holds the column before `column_end`.
  void (*widen_panels)(const NarrowMatrix& b, const PackedLayout& layout, int64_t first_row,
                       int64_t column_begin, int64_t column_end, float* to);
  // A product of at most kFewRows rows, in one line and one segment, by Gemm::narrow_b.
  void (*multiply_few_rows)(const Gemm& gemm);
};
LAMINA_DECLARE_SIMD(NarrowRoutines)

}  // namespace lamina::cpu
