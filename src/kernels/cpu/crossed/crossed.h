#pragma once

#include "base/processor.h"
#include "kernels/cpu/matmul/gemm.h"

// A product for cores whose adders stand idle beside their multipliers, as AMD's do. Of every four
// steps of a sum, the last two take one multiplication and two additions, by Winograd's identity
// of 1968:
//
//   x0 w0 + x1 w1 = (x0 + w1) (x1 + w0) - x0 x1 - w0 w1
//
// The last two terms belong to a row of A and a column of B alone, so each is summed just once.
// Crossing rounds about as the plain sum does if x and w are of one size. So B is packed with a
// power of two taken out of each row and column, and each row of A is scaled as it is copied.
namespace lamina::cpu {

inline constexpr int64_t kCrossedPeriod = 4;

// The packed B: its scaled panels, as PackedLayout has them, and then these tables.
struct CrossedLayout {
  explicit CrossedLayout(const PackedLayout& panels);

  // A row of A is crossed only if it has this many large entries, in effect. Fewer could all meet
  // a column's zeros, and that column would then hold only their rounding.
  int64_t least_support = 0;
  int64_t column_scales = 0;
  int64_t row_scales = 0;
  int64_t column_terms = 0;  // For each slice and column, minus its sum of w0 w1.
  int64_t floats = 0;
};

// Completes a B whose panels are already packed.
void CrossWeights(const PackedLayout& layout, float* packed);

// How A is copied, a block of rows of one slice at a time.
struct CrossedBlocks {
  static constexpr int64_t kHeaderFloats = 16;  // Before each row; it keeps rows aligned.

  explicit CrossedBlocks(const PackedLayout& layout);
  int64_t RoomFloats(int64_t a_rows) const { return std::min(a_rows, most_rows) * pitch; }

  int64_t most_rows;
  int64_t pitch;
};

double CrossedProductNs(const PackedLayout& layout, double rows, Processor processor);
// Those that the multipliers do, which is what their peak bounds.
inline double CrossedFlops(double plain_flops) { return plain_flops * 3 / kCrossedPeriod; }

struct CrossedRoutines {
  // Needs Gemm::a_copy, and a B with at least one row.
  void (*multiply)(const Gemm& gemm);
};
LAMINA_DECLARE_SIMD(CrossedRoutines)

}  // namespace lamina::cpu
