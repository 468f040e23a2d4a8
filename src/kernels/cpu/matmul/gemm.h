#pragma once

#include <algorithm>
#include <cstdint>

#include "base/checked.h"
#include "kernels/cpu/narrow/matrix.h"
#include "kernels/cpu/simd/dispatch.h"
#include "ops/activation.h"

// The matrix product that convolutions, attention and recurrent cells are built on. A is read
// where it lies, and B is packed first:
//
//   const PackedLayout layout = {.depth = k, .columns = n};
//   routines.pack({.data = b, .row_pitch = n, .column_pitch = 1}, layout, packed);
//   routines.multiply({.rows = m, .a = a, .a_pitch = k, .b = packed, .layout = layout,
//                      .c = c, .c_pitch = n});
namespace lamina::cpu {

inline constexpr int64_t kPanelColumns = 16;

// How B is packed, which is the same for every instruction set. Its rows are cut into slices, so
// that one slice of A stays in the cache while B streams past. Each slice is a run of panels, and
// each panel holds its rows of kPanelColumns floats one after another. The last is padded with 0.
struct PackedLayout {
  static constexpr int64_t kMaxSliceRows = 384;
  static constexpr int64_t kMaxBlockRows = 264;  // Of A, for one pass over B.

  int64_t depth = 0;  // Rows per segment.
  int64_t columns = 0;
  int64_t segments = 1;  // A convolution has one per kernel row: see Gemm::segment_pitch.

  int64_t rows() const { return CheckedMul(depth, segments); }
  int64_t padded_columns() const { return RoundUp(columns, kPanelColumns); }
  int64_t floats() const { return CheckedMul(rows(), padded_columns()); }
  int64_t bytes() const { return CheckedMul(floats(), sizeof(float)); }
  // How much of a narrow B is widened at a time: all of it, or a slice of the widest strip.
  int64_t widened_floats() const { return std::min(floats(), kMaxSliceRows * 4 * kPanelColumns); }
  // How much of an A with `a_rows` rows is rounded to pairs at a time.
  int64_t rounded_floats(int64_t a_rows) const {
    return RoundUp(std::min(a_rows, kMaxBlockRows) * SliceRows(0), kPanelColumns);
  }

  // The length of the slice that starts at `row`: whole segments, or an even share of one.
  int64_t SliceRows(int64_t row) const {
    if (depth == 0) return 0;
    if (depth <= kMaxSliceRows) return std::min(kMaxSliceRows / depth * depth, rows() - row);
    const int64_t share = RoundUp(CeilDiv(depth, CeilDiv(depth, kMaxSliceRows)), 16);
    return std::min(share, depth - row % depth);
  }
};

// Element (i, j) is scale * data[i * row_pitch + j * column_pitch]. Packing is fastest when one of
// the pitches is 1.
struct MatrixSource {
  const float* data = nullptr;
  int64_t row_pitch = 0;
  int64_t column_pitch = 1;
  float scale = 1;
};

// C = activation(A @ B + bias + residual). Pitches are in floats, from row to row.
struct Gemm {
  int64_t rows = 0;
  const float* a = nullptr;
  int64_t a_pitch = 0;
  const float* b = nullptr;
  PackedLayout layout;
  float* c = nullptr;
  int64_t c_pitch = 0;
  const float* bias = nullptr;      // One per column, or null.
  const float* residual = nullptr;  // May be C itself, or null.
  int64_t residual_pitch = 0;
  Activation activation;

  // Only these columns are computed; the pointers are still those of column 0. The first is a
  // multiple of kPanelColumns, and so is the end unless it is past the last column.
  int64_t column_begin = 0;
  int64_t column_end = INT64_MAX;

  // The weights that the caller will need next, to prefetch. Null: those that follow these.
  const float* next_b = nullptr;

  // For convolutions, where a row of A is a window on an image. It is made of layout.segments
  // pieces that start `segment_pitch` apart. Rows come in lines, which start `line_pitch` apart.
  int64_t segment_pitch = 0;
  int64_t line_rows = INT64_MAX;
  int64_t line_pitch = 0;

  // In place of `b`. It is widened into `widened`, which has room for layout.widened_floats() for
  // each thread. Without that it is widened in registers: see NarrowRoutines::multiply_few_rows.
  NarrowMatrix narrow_b;
  float* widened = nullptr;

  // With a type of 16 bits, A and B hold pairs in place of floats: see pairs/pairs.h.
  DType factors = DType::kFloat32;
  // Unless this has room, in which case A is still floats, in one line and one segment. It is then
  // rounded a block at a time. A crossed product copies its blocks here too: see crossed/crossed.h.
  struct BlockCopy {
    int64_t numbers = 0;  // In a row of A, if it is rounded.
    float* room = nullptr;
    int64_t floats_per_thread = 0;
  } a_copy;
};

// All of them work on the calling thread alone, and need no workspace.
struct GemmRoutines {
  // Writes layout.floats() floats. The result does not depend on the instruction set.
  void (*pack)(const MatrixSource& b, const PackedLayout& layout, float* packed);
  void (*multiply)(const Gemm& gemm);
  // to[j * to_pitch + i] = from[i * from_pitch + j], for i < rows and j < columns.
  void (*transpose)(const float* from, int64_t from_pitch, int64_t rows, int64_t columns, float* to,
                    int64_t to_pitch);
};
LAMINA_DECLARE_SIMD(GemmRoutines)

// GemmRoutines::multiply takes floats alone. These have tables of their own, since their tiles are
// most of the code, and a cut-down runtime links a table whole.
struct NarrowGemmRoutines {
  void (*multiply)(const Gemm& gemm);  // By Gemm::narrow_b.
};
LAMINA_DECLARE_SIMD(NarrowGemmRoutines)

struct PairGemmRoutines {
  void (*multiply)(const Gemm& gemm);  // With Gemm::factors of 16 bits.
};
LAMINA_DECLARE_SIMD(PairGemmRoutines)

// Inside a *_simd.cc file, kGemmRoutines is the table for the same instruction set.

}  // namespace lamina::cpu
