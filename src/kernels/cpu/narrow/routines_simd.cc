#include "kernels/cpu/narrow/routines.h"

#include "kernels/cpu/narrow/codes_inl.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

using MatrixOrder = NarrowMatrix::Order;

template <typename Coding>
void WidenRunOf(Coding /*coding*/, const Codes& codes, int64_t count, int64_t readable, float* to) {
  const auto* from = Coding::Data(codes);
  auto decode = Coding::Decode::OfAll(codes, 0);
  for (int64_t index = 0; index < count; index += kLanes) {
    if (codes.scales_vary) decode = Coding::Decode::OfLanes(codes, index, count - index);
    StoreFirst(decode(LoadFirstCodes(from + index, readable - index)), to + index, count - index);
  }
}

void WidenRun(const Codes& codes, int64_t count, int64_t readable, float* to) {
  DispatchCoding(codes, [&](auto coding) { WidenRunOf(coding, codes, count, readable, to); });
}

// Some rows of one vector's width of a matrix that is not stored by columns.
struct CodeLanes {
  int64_t offset;
  int64_t row_pitch;
  int64_t readable;  // In each row.
};

// The rows start at `first_row`. In panels they are a slice, of `rows`.
LAMINA_INLINE CodeLanes LanesAt(MatrixOrder order, const PackedLayout& layout, int64_t first_row,
                                int64_t rows, int64_t column) {
  if (order == MatrixOrder::kRows) {
    return {first_row * layout.columns + column, layout.columns, layout.columns - column};
  }
  const int64_t lane = column % kPanelColumns;
  return {first_row * layout.padded_columns() + (column - lane) * rows + lane, kPanelColumns,
          kLanes};
}

template <typename Coding>
void WidenLanes(const NarrowMatrix& b, const PackedLayout& layout, int64_t first_row, int64_t rows,
                int64_t column, float* to) {
  const auto decode = Coding::Decode::OfLanes(b.codes, column, layout.columns - column);
  const CodeLanes lanes = LanesAt(b.order, layout, first_row, rows, column);
  const auto* from = Coding::Data(b.codes) + lanes.offset;
  for (int64_t row = 0; row < rows; ++row, from += lanes.row_pitch, to += kPanelColumns) {
    Store(decode(LoadFirstCodes(from, lanes.readable)), to);
  }
}

template <typename Coding>
void WidenTransposedLanes(const NarrowMatrix& b, const PackedLayout& layout, int64_t first_row,
                          int64_t rows, int64_t column, float* to) {
  const int64_t lanes = layout.columns - column;
  const int64_t depth = layout.rows();
  const auto decode = Coding::Decode::OfLanes(b.codes, column, lanes);
  const auto* from = Coding::Data(b.codes) + column * depth + first_row;
  for (int64_t row = 0; row < rows; row += kLanes) {
    Vec block[kLanes];
    LAMINA_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      block[lane] = lane < lanes ? LoadFirstCodes(from + lane * depth + row, rows - row) : Zero();
    }
    Transpose(block);
    LAMINA_UNROLL
    for (int step = 0; step < kLanes; ++step) {
      if (row + step < rows) Store(decode(block[step]), to + (row + step) * kPanelColumns);
    }
  }
}

void WidenPanels(const NarrowMatrix& b, const PackedLayout& layout, int64_t first_row,
                 int64_t column_begin, int64_t column_end, float* to) {
  const int64_t rows = layout.SliceRows(first_row);
  DispatchCoding(b.codes, [&]<typename Coding>(Coding) {
    const auto widen =
        b.order == MatrixOrder::kColumns ? WidenTransposedLanes<Coding> : WidenLanes<Coding>;
    for (int64_t column = column_begin; column < RoundUp(column_end, kPanelColumns);
         column += kLanes) {
      const int64_t lane = column % kPanelColumns;
      widen(b, layout, first_row, rows, column, to + (column - lane - column_begin) * rows + lane);
    }
  });
}

// A tile that is taller than the product repeats its last row.
template <int kRows>
LAMINA_INLINE void TakeFewRows(const Gemm& gemm, int64_t first_step, const float* (&a)[kRows]) {
  for (int row = 0; row < kRows; ++row) {
    a[row] = gemm.a + std::min<int64_t>(row, gemm.rows - 1) * gemm.a_pitch + first_step;
  }
}

// Adds the products with `steps` rows of B to a strip of C. A strip of several vectors is whole.
template <typename Coding, int kRows, int kVectors>
void AddStripProducts(const Gemm& gemm, int64_t first_step, int64_t steps, int64_t column,
                      int64_t column_end) {
  // Far enough ahead to hide the latency of memory.
  constexpr int64_t kPrefetchCodes = 128 * kPanelColumns;
  const NarrowMatrix& b = gemm.narrow_b;
  const float* a[kRows];
  TakeFewRows(gemm, first_step, a);
  const CodeLanes first = LanesAt(b.order, gemm.layout, first_step, steps, column);
  const int64_t ahead = b.order == MatrixOrder::kRows ? 8 * kVectors * kLanes
                                                      : steps * kVectors * kLanes + kPrefetchCodes;
  const typename Coding::Code* from[kVectors];
  typename Coding::Decode decoders[kVectors];
  Vec sums[kRows][kVectors];
  LAMINA_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    const int64_t at = column + vector * kLanes;
    from[vector] =
        Coding::Data(b.codes) + LanesAt(b.order, gemm.layout, first_step, steps, at).offset;
    decoders[vector] = Coding::Decode::OfLanes(b.codes, at, column_end - at);
    LAMINA_UNROLL
    for (int row = 0; row < kRows; ++row) sums[row][vector] = Zero();
  }
  for (int64_t step = 0, offset = 0; step < steps; ++step, offset += first.row_pitch) {
    LAMINA_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const auto* codes = from[vector] + offset;
      if (vector * kLanes % kPanelColumns == 0) PrefetchToL2(codes + ahead);
      const Vec weights =
          decoders[vector](kVectors > 1 ? LoadCodes(codes) : LoadFirstCodes(codes, first.readable));
      LAMINA_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row][vector] = MulAdd(Splat(a[row][step]), weights, sums[row][vector]);
      }
    }
  }
  LAMINA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (row >= gemm.rows) continue;
    LAMINA_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const int64_t at = column + vector * kLanes;
      float* c = gemm.c + row * gemm.c_pitch + at;
      StoreFirst(LoadFirst(c, column_end - at) + sums[row][vector], c, column_end - at);
    }
  }
}

template <typename Coding, int kRows>
void AddProductsByStrips(const Gemm& gemm, int64_t column_end) {
  constexpr int kVectors = kRegisters == 16 && kRows > 1 ? 2 : 4;
  // A plain matrix is swept this many rows at a time, each of which is a stream from memory.
  constexpr int64_t kStreams = 16;
  const PackedLayout& layout = gemm.layout;
  for (int64_t step = 0; step < layout.depth;) {
    const int64_t steps = gemm.narrow_b.order == MatrixOrder::kRows
                              ? std::min(kStreams, layout.depth - step)
                              : layout.SliceRows(step);
    int64_t column = gemm.column_begin;
    for (; column + kVectors * kLanes <= column_end; column += kVectors * kLanes) {
      AddStripProducts<Coding, kRows, kVectors>(gemm, step, steps, column, column_end);
    }
    for (; column < column_end; column += kLanes) {
      AddStripProducts<Coding, kRows, 1>(gemm, step, steps, column, column_end);
    }
    step += steps;
  }
}

// For a B that is stored by columns. A group that passes the last column repeats it.
template <typename Coding, int kRows>
void AddDotProducts(const Gemm& gemm, int64_t column_end) {
  constexpr int kColumns = kRegisters == 16 && kRows > 1 ? 2 : 4;
  const Codes& codes = gemm.narrow_b.codes;
  const int64_t depth = gemm.layout.depth;
  const float* a[kRows];
  TakeFewRows(gemm, 0, a);
  for (int64_t column = gemm.column_begin; column < column_end; column += kColumns) {
    const typename Coding::Code* from[kColumns];
    typename Coding::Decode decoders[kColumns];
    Vec sums[kRows][kColumns];
    LAMINA_UNROLL
    for (int member = 0; member < kColumns; ++member) {
      const int64_t at = std::min(column + member, column_end - 1);
      from[member] = Coding::Data(codes) + at * depth;
      decoders[member] = Coding::Decode::OfAll(codes, at);
      LAMINA_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row][member] = Zero();
    }
    int64_t step = 0;
    for (; step + kLanes <= depth; step += kLanes) {
      LAMINA_UNROLL
      for (int member = 0; member < kColumns; ++member) {
        PrefetchToL2(from[member] + step + 4 * kColumns * depth);
        const Vec weights = decoders[member](LoadCodes(from[member] + step));
        LAMINA_UNROLL
        for (int row = 0; row < kRows; ++row) {
          sums[row][member] = MulAdd(Load(a[row] + step), weights, sums[row][member]);
        }
      }
    }
    const int64_t rest = depth - step;
    LAMINA_UNROLL
    for (int member = 0; member < kColumns; ++member) {
      if (column + member >= column_end) continue;
      const Vec weights =
          rest > 0 ? Select(FirstLanes(rest),
                            decoders[member](LoadFirstCodes(from[member] + step, rest)), Zero())
                   : Zero();
      LAMINA_UNROLL
      for (int row = 0; row < kRows; ++row) {
        if (row >= gemm.rows) continue;
        Vec sum = sums[row][member];
        if (rest > 0) sum = MulAdd(LoadFirst(a[row] + step, rest), weights, sum);
        gemm.c[row * gemm.c_pitch + column + member] += SumOfLanes(sum);
      }
    }
  }
}

template <typename Coding, int kRows>
void AddFewRowProducts(const Gemm& gemm, int64_t column_end) {
  if (gemm.narrow_b.order == MatrixOrder::kColumns) {
    return AddDotProducts<Coding, kRows>(gemm, column_end);
  }
  AddProductsByStrips<Coding, kRows>(gemm, column_end);
}

void MultiplyFewRows(const Gemm& gemm) {
  const int64_t column_end = std::min(gemm.column_end, gemm.layout.columns);
  if (column_end <= gemm.column_begin) return;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    for (int64_t column = gemm.column_begin; column < column_end; column += kLanes) {
      const int64_t lanes = column_end - column;
      Vec start = gemm.bias != nullptr ? LoadFirst(gemm.bias + column, lanes) : Zero();
      if (gemm.residual != nullptr) {
        start += LoadFirst(gemm.residual + row * gemm.residual_pitch + column, lanes);
      }
      StoreFirst(start, gemm.c + row * gemm.c_pitch + column, lanes);
    }
  }
  DispatchCoding(gemm.narrow_b.codes, [&]<typename Coding>(Coding) {
    if (gemm.rows == 1) return AddFewRowProducts<Coding, 1>(gemm, column_end);
    AddFewRowProducts<Coding, kFewRows>(gemm, column_end);
  });
  float* c = gemm.c + gemm.column_begin;
  Activate(gemm.activation, c, c, column_end - gemm.column_begin, gemm.rows, gemm.c_pitch);
}

}  // namespace

const NarrowRoutines kNarrowRoutines = {
    .widen_run = WidenRun, .widen_panels = WidenPanels, .multiply_few_rows = MultiplyFewRows};

LAMINA_SIMD_END
