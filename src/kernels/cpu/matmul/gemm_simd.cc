#include <limits>

#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/matmul/gemm_paired_tile.h"
#include "kernels/cpu/narrow/routines.h"
#include "kernels/cpu/narrow/widening_tile.h"
#include "kernels/cpu/pairs/bfloat16_inl.h"
#include "kernels/cpu/pairs/halves_inl.h"
#include "kernels/cpu/pairs/rounding.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

// While B fits the second-level cache, few rows of A at a time keep A and C in the first. A larger
// B is streamed once per block of rows, so then the block is as tall as that cache allows.
constexpr int64_t kCachedWeightFloats = 48 * 1024;
constexpr int64_t kShortBlockRows = 48;
constexpr int64_t kTallBlockRows = PackedLayout::kMaxBlockRows;

// A strip is activated in pieces that are still in the first-level cache.
constexpr int kTilesPerActivation = 8;

constexpr float kNoBias[kMaxTileVectors * kLanes] = {};

enum class Operands : uint8_t { kFloats, kNarrow, kPairs };

struct Strip {
  int vectors;
  const TileFamily* tiles;
};

// How many vectors the next strip takes, of those that are left. It takes whole panels unless it
// is the last, and avoids leaving a lone vector, whose tile is bound by loads.
int StripVectors(int64_t vectors_left, int64_t rows) {
  if (kLanes == 8 && rows > MaxTileRows(4)) return vectors_left <= 3 ? vectors_left : 2;
  if (kLanes == 16 && (vectors_left == 5 || vectors_left == 6)) return 3;
  return static_cast<int>(std::min<int64_t>(vectors_left, kMaxTileVectors));
}

// Which columns are paired depends on B alone, so that no division of the work changes a result.
int64_t FirstPairedColumn(const PackedLayout& layout) {
  const int64_t tail = layout.columns % kPanelColumns;
  if (kPairedTileRows == 0 || tail == 0 || tail > kPanelColumns / 2) return layout.columns;
  // Adding up the pairs is repaid only by a long enough sum.
  if (layout.depth < 2 || layout.rows() < (layout.columns < kPanelColumns ? 8 : 24))
    return layout.columns;
  return layout.columns < 2 * kPanelColumns ? 0 : layout.columns - tail;
}

template <Operands kOperands>
const TileFamily* TilesFor(DType factors) {
  if constexpr (kOperands != Operands::kPairs) return kTileFamilies<FloatUnit>;
  return factors == DType::kBFloat16 ? Bfloat16TileFamilies() : HalfTileFamilies();
}

Strip NextStrip(int64_t column, int64_t column_end, int64_t first_paired, int64_t rows,
                const TileFamily* families) {
  if (column >= first_paired) {
    const auto vectors = static_cast<int>(CeilDiv(column_end - column, kLanes));
    return {vectors, &kPairedTileFamilies[vectors - 1]};
  }
  const int vectors =
      StripVectors(CeilDiv(std::min(column_end, first_paired) - column, kLanes), rows);
  return {vectors, &families[vectors - 1]};
}

// Computes one strip. Its tiles' heights differ by at most one, but for a first that widens.
template <Operands kOperands>
void MultiplyStrip(TileCursor& cursor, int rows, Strip strip, int64_t prefetch_bytes,
                   const Activation* activation) {
  const int vectors = strip.vectors;
  const int widening_tiles = kOperands == Operands::kNarrow && cursor.codes != nullptr ? 1 : 0;
  const int widening_rows = widening_tiles * WideningRows(rows);
  rows -= widening_rows;
  const int tiles = (rows + strip.tiles->max_rows - 1) / strip.tiles->max_rows;
  const auto steps = static_cast<int>((tiles + widening_tiles) * cursor.segments * cursor.depth);
  cursor.prefetch_step = std::min<int64_t>((static_cast<int>(prefetch_bytes) + steps - 1) / steps,
                                           PrefetchesPerStep(vectors) * kAlignment);

  const auto run = [&](TileFunction multiply, int height, int count) {
    if (activation == nullptr) return multiply(cursor, count);
    for (; count > 0; count -= kTilesPerActivation) {
      const int piece = std::min(count, kTilesPerActivation);
      float* results = cursor.c;
      multiply(cursor, piece);
      Activate(*activation, results, results, (vectors - 1) * kLanes + cursor.last_lanes,
               piece * height, cursor.c_pitch);
    }
  };
  if constexpr (kOperands == Operands::kNarrow) {
    if (widening_tiles > 0) {
      run(kWideningTiles[widening_rows - kLeastWideningRows], widening_rows, 1);
    }
  }
  if (tiles == 0) return;
  const int height = rows / tiles;
  if (rows % tiles > 0) run(strip.tiles->functions[height], height + 1, rows % tiles);
  run(strip.tiles->functions[height - 1], height, tiles - rows % tiles);
}

// Where B holds the panel of `column`, in the slice that starts at `row`.
uintptr_t PanelAddress(const Gemm& gemm, int64_t row, int64_t slice_rows, int64_t column) {
  const int64_t index = row * gemm.layout.padded_columns() + column * slice_rows;
  return reinterpret_cast<uintptr_t>(
      gemm.narrow_b.present() ? gemm.narrow_b.codes.From(index, 0).data : gemm.b + index);
}

// Adds one slice of B's rows to a block of C's rows.
template <Operands kOperands>
void MultiplySlice(const Gemm& gemm, int64_t first_row, int rows, int64_t slice_begin,
                   int64_t slice_rows) {
  constexpr bool kIsNarrow = kOperands == Operands::kNarrow;
  const PackedLayout& layout = gemm.layout;
  const int64_t slice_end = slice_begin + slice_rows;
  const bool first = slice_begin == 0;
  const bool last = slice_end == layout.rows();
  const bool clips = gemm.activation.kind == ActivationKind::kClip;
  const bool activates = last && !clips && gemm.activation.kind != ActivationKind::kNone;
  const int64_t column_end = std::min(gemm.column_end, layout.columns);

  const int64_t line = first_row < gemm.line_rows ? 0 : first_row / gemm.line_rows;
  const int64_t row_in_line = first_row - line * gemm.line_rows;
  const float* a = gemm.a + line * gemm.line_pitch + row_in_line * gemm.a_pitch;
  int64_t a_pitch = gemm.a_pitch;
  if (float* room = gemm.a_copy.room; kOperands == Operands::kPairs && room != nullptr) {
    const int64_t numbers = std::min(2 * slice_end, gemm.a_copy.numbers) - 2 * slice_begin;
    kRoundingRoutines.round_rows(
        {gemm.factors, a + 2 * slice_begin, a_pitch, room, slice_rows, rows, numbers});
    a = room;
    a_pitch = slice_rows;
  } else if (!first) {
    a += slice_begin / layout.depth * gemm.segment_pitch + slice_begin % layout.depth;
  }
  const TileFamily* families = TilesFor<kOperands>(gemm.factors);
  const NarrowMatrix& narrow = gemm.narrow_b;
  const int64_t weight_bytes =
      kIsNarrow ? TraitsOf(narrow.codes.dtype).block_bytes : int64_t{sizeof(float)};
  const bool prefetches =
      (first_row == 0 || rows > kShortBlockRows) && narrow.order == NarrowMatrix::Order::kPanels;
  const float* addend = first ? gemm.residual : gemm.c;

  const bool has_widening_tiles =
      kIsNarrow && narrow.order == NarrowMatrix::Order::kPanels && rows >= kLeastWideningRows;

  Codes strip_codes;
  TileCursor cursor;
  cursor.a_pitch = a_pitch;
  cursor.line_rows = gemm.line_rows;
  cursor.line_gap =
      gemm.line_rows < gemm.rows ? gemm.line_pitch - gemm.line_rows * gemm.a_pitch : 0;
  cursor.segments = slice_rows <= layout.depth ? 1 : slice_rows / layout.depth;
  cursor.segment_pitch = gemm.segment_pitch;
  cursor.depth = std::min(slice_rows, layout.depth);
  cursor.panel_pitch = slice_rows * kPanelColumns;
  cursor.addend_pitch = first ? gemm.residual_pitch : gemm.c_pitch;
  cursor.c_pitch = gemm.c_pitch;
  cursor.clips_low = last && clips;
  cursor.clips_high =
      last && clips && gemm.activation.beta < std::numeric_limits<float>::infinity();
  cursor.low = gemm.activation.alpha;
  cursor.high = gemm.activation.beta;

  // A caller that takes only the first panel of 24 columns gets the ordinary tile.
  const int64_t first_paired = column_end == layout.columns && kOperands != Operands::kPairs
                                   ? FirstPairedColumn(layout)
                                   : column_end;
  for (int64_t column = gemm.column_begin; column < column_end;) {
    const Strip strip = NextStrip(column, column_end, first_paired, rows, families);
    const int vectors = strip.vectors;
    const int64_t next_column = column + vectors * kLanes;
    cursor.a = a;
    cursor.rows_left_in_line = gemm.line_rows - row_in_line;
    const int64_t first_weight = slice_begin * layout.padded_columns() + column * slice_rows;
    cursor.b = kIsNarrow ? gemm.widened : gemm.b + first_weight;
    cursor.codes = nullptr;
    if (has_widening_tiles && vectors == kWideningVectors) {
      strip_codes = narrow.codes.From(first_weight, column);
      cursor.codes = &strip_codes;
    } else if (kIsNarrow) {
      kNarrowRoutines.widen_panels(narrow, layout, slice_begin, column, next_column, gemm.widened);
    }
    cursor.last_lanes = kLanes - std::max<int64_t>(next_column - column_end, 0);
    cursor.bias = first && gemm.bias != nullptr ? gemm.bias + column : kNoBias;
    cursor.addend = addend != nullptr ? addend + first_row * cursor.addend_pitch + column : nullptr;
    cursor.c = gemm.c + first_row * gemm.c_pitch + column;

    if (next_column >= column_end && !last) {
      cursor.prefetch =
          PanelAddress(gemm, slice_end, layout.SliceRows(slice_end), gemm.column_begin);
    } else if (next_column >= column_end && gemm.next_b != nullptr) {
      cursor.prefetch = reinterpret_cast<uintptr_t>(gemm.next_b);
    } else {
      cursor.prefetch =
          PanelAddress(gemm, slice_begin, slice_rows, RoundUp(next_column, kPanelColumns));
    }
    const int64_t strip_bytes = vectors * kLanes * slice_rows * weight_bytes;
    MultiplyStrip<kOperands>(cursor, rows, strip, prefetches ? strip_bytes : 0,
                             activates ? &gemm.activation : nullptr);
    column = next_column;
  }
}

void MultiplyWithoutDepth(const Gemm& gemm) {
  const int64_t column_end = std::min(gemm.column_end, gemm.layout.columns);
  for (int64_t row = 0; row < gemm.rows; ++row) {
    float* c = gemm.c + row * gemm.c_pitch;
    for (int64_t column = gemm.column_begin; column < column_end; ++column) {
      c[column] =
          (gemm.bias != nullptr ? gemm.bias[column] : 0) +
          (gemm.residual != nullptr ? gemm.residual[row * gemm.residual_pitch + column] : 0);
    }
    c += gemm.column_begin;
    Activate(gemm.activation, c, c, column_end - gemm.column_begin);
  }
}

template <Operands kOperands>
void MultiplyInBlocks(const Gemm& gemm) {
  const PackedLayout& layout = gemm.layout;
  const int64_t depth = layout.rows();
  if (depth == 0) return MultiplyWithoutDepth(gemm);
  int64_t block_rows = gemm.rows;
  if (gemm.rows > kShortBlockRows) {
    const int64_t columns = std::min(gemm.column_end, layout.columns) - gemm.column_begin;
    // A narrow B is widened again for each block.
    const bool is_cached = depth * columns <= kCachedWeightFloats && kOperands != Operands::kNarrow;
    const int64_t limit = is_cached ? kShortBlockRows : kTallBlockRows;
    block_rows = RoundUp(CeilDiv(gemm.rows, CeilDiv(gemm.rows, limit)), 6);
  }
  for (int64_t row = 0; row < gemm.rows; row += block_rows) {
    const auto rows = static_cast<int>(std::min(block_rows, gemm.rows - row));
    for (int64_t begin = 0; begin < depth;) {
      const int64_t slice_rows =
          depth <= PackedLayout::kMaxSliceRows ? depth : layout.SliceRows(begin);
      MultiplySlice<kOperands>(gemm, row, rows, begin, slice_rows);
      begin += slice_rows;
    }
  }
}

void MultiplyWidenedOnce(Gemm gemm) {
  const PackedLayout& layout = gemm.layout;
  for (int64_t row = 0; row < layout.rows(); row += layout.SliceRows(row)) {
    kNarrowRoutines.widen_panels(
        gemm.narrow_b, layout, row, gemm.column_begin, std::min(gemm.column_end, layout.columns),
        gemm.widened + row * layout.padded_columns() + gemm.column_begin * layout.SliceRows(row));
  }
  gemm.b = gemm.widened;
  gemm.narrow_b = {};
  MultiplyInBlocks<Operands::kFloats>(gemm);
}

void MultiplyByNarrow(const Gemm& gemm) {
  if (gemm.layout.rows() == 0) return MultiplyWithoutDepth(gemm);
  if (gemm.widened == nullptr) return kNarrowRoutines.multiply_few_rows(gemm);
  if (gemm.rows > kTallBlockRows && gemm.layout.floats() == gemm.layout.widened_floats()) {
    return MultiplyWidenedOnce(gemm);
  }
  MultiplyInBlocks<Operands::kNarrow>(gemm);
}

// Transposes a block of at most kLanes rows and columns. It writes `stored_lanes` floats to each
// row of the result, of which those past `rows` are zero.
LAMINA_INLINE void TransposeBlock(const float* from, int64_t from_pitch, int64_t rows,
                                  int64_t columns, float scale, float* to, int64_t to_pitch,
                                  int64_t stored_lanes) {
  Vec block[kLanes];
  LAMINA_UNROLL
  for (int row = 0; row < kLanes; ++row) {
    block[row] = row < rows ? LoadFirst(from + row * from_pitch, columns) * Splat(scale) : Zero();
  }
  Transpose(block);
  LAMINA_UNROLL
  for (int column = 0; column < kLanes; ++column) {
    if (column < columns) StoreFirst(block[column], to + column * to_pitch, stored_lanes);
  }
}

void TransposeMatrix(const float* from, int64_t from_pitch, int64_t rows, int64_t columns,
                     float* to, int64_t to_pitch) {
  for (int64_t row = 0; row < rows; row += kLanes) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      TransposeBlock(from + row * from_pitch + column, from_pitch, rows - row, columns - column, 1,
                     to + column * to_pitch + row, to_pitch, rows - row);
    }
  }
}

// Fills one vector's width of a panel, from the first `lanes` columns of `b`.
void PackLanes(const MatrixSource& b, int64_t rows, int64_t lanes, float* to) {
  if (b.column_pitch == 1 && lanes >= kLanes) {
    for (int64_t row = 0; row < rows; ++row) {
      Store(Load(b.data + row * b.row_pitch) * Splat(b.scale), to + row * kPanelColumns);
    }
  } else if (b.column_pitch == 1) {
    for (int64_t row = 0; row < rows; ++row) {
      const Vec values = LoadFirst(b.data + row * b.row_pitch, lanes) * Splat(b.scale);
      Store(Select(FirstLanes(lanes), values, Zero()), to + row * kPanelColumns);
    }
  } else if (b.row_pitch == 1) {
    for (int64_t row = 0; row < rows; row += kLanes) {
      TransposeBlock(b.data + row, b.column_pitch, lanes, rows - row, b.scale,
                     to + row * kPanelColumns, kPanelColumns, kLanes);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t lane = 0; lane < kLanes; ++lane) {
        to[row * kPanelColumns + lane] =
            lane < lanes ? b.data[row * b.row_pitch + lane * b.column_pitch] * b.scale : 0;
      }
    }
  }
}

void PackMatrix(const MatrixSource& b, const PackedLayout& layout, float* packed) {
  const int64_t padded_columns = layout.padded_columns();
  for (int64_t begin = 0; begin < layout.rows();) {
    const int64_t rows = layout.SliceRows(begin);
    for (int64_t column = 0; column < padded_columns; column += kLanes) {
      const int64_t lane = column % kPanelColumns;
      const int64_t lanes = std::max<int64_t>(layout.columns - column, 0);
      MatrixSource part = b;
      part.data += begin * b.row_pitch + (lanes > 0 ? column * b.column_pitch : 0);
      PackLanes(part, rows, lanes, packed + begin * padded_columns + (column - lane) * rows + lane);
    }
    begin += rows;
  }
}

}  // namespace

const GemmRoutines kGemmRoutines = {.pack = PackMatrix,
                                    .multiply = MultiplyInBlocks<Operands::kFloats>,
                                    .transpose = TransposeMatrix};
const NarrowGemmRoutines kNarrowGemmRoutines = {.multiply = MultiplyByNarrow};
const PairGemmRoutines kPairGemmRoutines = {.multiply = MultiplyInBlocks<Operands::kPairs>};

LAMINA_SIMD_END
