#include <limits>

#include "kernels/cpu/crossed/rows_inl.h"
#include "kernels/cpu/matmul/gemm_tile.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

// Twenty sums leave registers for two rows of B, two numbers of A and their two sums.
constexpr int kCrossedRows = 5;
constexpr int kCrossedVectors = kRegisters == 16 ? 2 : 4;
// Crossed sums run larger than plain ones, and so round more. Summing in two halves makes up for
// that. Short sums round little anyway, and halving them would show in their time.
constexpr int64_t kLeastHalvedPeriods = 40;

struct CrossedCursor : TileCursor {
  const float* column_scales;
  const float* column_terms;
};

// On Zen 4, spreading a number over a register takes a turn from the adders and the multipliers,
// unless it is part of the instruction that uses it. But that costs a load each time. Doing half
// each way leaves both below their limits.
LAMINA_INLINE void AddPlainStep(Vec& sum, const float& x, Vec weights) {
#if defined(LAMINA_SIMD_AVX512)
  asm volatile("vfmadd231ps %2%{1to16%}, %1, %0" : "+v"(sum) : "v"(weights), "m"(x));
#else
  sum = MulAdd(Splat(x), weights, sum);
#endif
}

// As one statement, or the compiler does all the additions first and runs out of registers.
LAMINA_INLINE void AddCrossedSteps(Vec& sum, Vec x0, Vec x1, Vec w0, Vec w1) {
#if defined(LAMINA_SIMD_AVX512)
  Vec first;
  Vec second;
  asm volatile("vaddps %3, %6, %1\n\tvaddps %4, %5, %2\n\tvfmadd231ps %2, %1, %0"
               : "+v"(sum), "=&v"(first), "=&v"(second)
               : "v"(x0), "v"(x1), "v"(w0), "v"(w1));
#else
  sum = MulAdd(x0 + w1, x1 + w0, sum);
#endif
}

template <int kRows, int kVectors>
class CrossedTile {
 public:
  template <bool kIsCrossed>
  LAMINA_INLINE void Compute(CrossedCursor& cursor) {
    LAMINA_UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      b_[panel] = cursor.b + panel * cursor.panel_pitch;
    }
    LAMINA_UNROLL for (int row = 0; row < kRows; ++row) a_[row] = cursor.a + row * cursor.a_pitch;
    FetchResults<kRows, kVectors>(cursor);
    ForEachSum([](Vec& sum, int, int) LAMINA_INLINE_LAMBDA { sum = Zero(); });
    if constexpr (kIsCrossed) {
      AddCrossedPeriods(cursor, cursor.depth / kCrossedPeriod);
    } else {
      AddPeriods<false>(cursor, cursor.depth / kCrossedPeriod);
    }
    for (int64_t steps = cursor.depth % kCrossedPeriod; steps > 0; --steps) {
      AddStep(0);
      Advance(1);
    }
    Finish(cursor);
  }

 private:
  template <typename Body>
  LAMINA_INLINE void ForEachSum(const Body& body) {
    LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
      LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
        body(sums_[row][vector], row, vector);
      }
    }
  }

  // Takes out what crossing adds to a sum.
  LAMINA_INLINE void AddTerms(const CrossedCursor& cursor) {
    ForEachSum([&](Vec& sum, int row, int vector) LAMINA_INLINE_LAMBDA {
      sum += Load(cursor.column_terms + vector * kLanes) +
             Splat(cursor.a[row * cursor.a_pitch + kRowTerm]);
    });
  }

  // Both halves share one copy of the loop, since the compiler gives a second worse registers.
  LAMINA_INLINE void AddCrossedPeriods(CrossedCursor& cursor, int64_t periods) {
    const bool in_halves = periods >= kLeastHalvedPeriods;
    if (!in_halves) AddTerms(cursor);
    Vec first_half[kRows][kVectors];
    for (int64_t count = in_halves ? periods / 2 : periods;; count = periods) {
      AddPeriods<true>(cursor, count);
      periods -= count;
      if (periods == 0) break;
      AddTerms(cursor);
      ForEachSum([&](Vec& sum, int row, int vector) LAMINA_INLINE_LAMBDA {
        first_half[row][vector] = sum;
        sum = Zero();
      });
      asm volatile("" : "+m"(first_half));  // Or the compiler spills the other sums instead.
    }
    if (!in_halves) return;
    ForEachSum([&](Vec& sum, int row, int vector)
                   LAMINA_INLINE_LAMBDA { sum += first_half[row][vector]; });
  }

  template <bool kIsCrossed>
  LAMINA_INLINE void AddPeriods(CrossedCursor& cursor, int64_t periods) {
    uintptr_t prefetch = cursor.prefetch;
    const int64_t prefetch_step = cursor.prefetch_step;
    for (; periods > 0; --periods) {
      PrefetchToL2(reinterpret_cast<const std::byte*>(prefetch));
      PrefetchToL2(reinterpret_cast<const std::byte*>(prefetch + kAlignment));
      prefetch += prefetch_step;
      AddStep(0);
      AddStep(1);
      if constexpr (kIsCrossed) {
        AddTwoSteps(2);
      } else {
        AddStep(2);
        AddStep(3);
      }
      Advance(kCrossedPeriod);
    }
    cursor.prefetch = prefetch;
  }

  LAMINA_INLINE void LoadWeights(int step, Vec (&weights)[kVectors]) const {
    LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
      const int column = vector * kLanes;
      weights[vector] =
          Load(b_[column / kPanelColumns] + step * kPanelColumns + column % kPanelColumns);
    }
  }

  LAMINA_INLINE void AddStep(int step) {
    Vec weights[kVectors];
    LoadWeights(step, weights);
    LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
      LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
        AddPlainStep(sums_[row][vector], a_[row][step], weights[vector]);
      }
    }
  }

  LAMINA_INLINE void AddTwoSteps(int step) {
    Vec first[kVectors];
    Vec second[kVectors];
    LoadWeights(step, first);
    LoadWeights(step + 1, second);
    LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
      const Vec x0 = Splat(a_[row][step]);
      const Vec x1 = Splat(a_[row][step + 1]);
      LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
        AddCrossedSteps(sums_[row][vector], x0, x1, first[vector], second[vector]);
      }
    }
  }

  LAMINA_INLINE void Advance(int64_t steps) {
    // The compiler would otherwise keep a pointer for each load, and spill them.
    const auto advance = [](const float*& pointer, int64_t floats) LAMINA_INLINE_LAMBDA {
      pointer += floats;
      asm("" : "+r"(pointer));
    };
    LAMINA_UNROLL for (const float*& panel : b_) advance(panel, steps * kPanelColumns);
    LAMINA_UNROLL for (const float*& row : a_) advance(row, steps);
  }

  LAMINA_INLINE void Finish(CrossedCursor& cursor) {
    LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
      const Vec scales = Load(cursor.column_scales + vector * kLanes);
      const Vec bias = LoadOfStrip<kVectors>(cursor.bias, vector, cursor.last_lanes);
      LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
        const Vec factors = scales * Splat(cursor.a[row * cursor.a_pitch + kRowScale]);
        sums_[row][vector] = MulAdd(sums_[row][vector], factors, bias);
      }
    }
    cursor.a += kRows * cursor.a_pitch;
    FinishTile(cursor, sums_);
  }

  static constexpr int kPanels = (kVectors * kLanes + kPanelColumns - 1) / kPanelColumns;

  Vec sums_[kRows][kVectors];
  const float* a_[kRows];
  const float* b_[kPanels];
};

using CrossedTileFunction = void (*)(CrossedCursor& cursor);
using TilesByHeight = std::array<CrossedTileFunction, kCrossedRows>;

template <bool kIsCrossed, int kRows, int kVectors>
void ComputeCrossedTile(CrossedCursor& cursor) {
  CrossedTile<kRows, kVectors> tile;
  tile.template Compute<kIsCrossed>(cursor);
}

template <bool kIsCrossed, int kVectors>
constexpr TilesByHeight kCrossedTilesOfWidth = {
    ComputeCrossedTile<kIsCrossed, 1, kVectors>, ComputeCrossedTile<kIsCrossed, 2, kVectors>,
    ComputeCrossedTile<kIsCrossed, 3, kVectors>, ComputeCrossedTile<kIsCrossed, 4, kVectors>,
    ComputeCrossedTile<kIsCrossed, 5, kVectors>};

template <bool kIsCrossed>
constexpr TilesByHeight kCrossedTiles[] = {
    kCrossedTilesOfWidth<kIsCrossed, 1>, kCrossedTilesOfWidth<kIsCrossed, 2>,
    kCrossedTilesOfWidth<kIsCrossed, std::min(3, kCrossedVectors)>,
    kCrossedTilesOfWidth<kIsCrossed, kCrossedVectors>};

// One slice of a block of rows.
class CrossedBlock {
 public:
  CrossedBlock(const Gemm& gemm, int64_t first_row, int rows, int64_t slice_begin)
      : gemm_(gemm),
        layout_(gemm.layout),
        tables_(layout_),
        pitch_(CrossedBlocks(layout_).pitch),
        copy_(gemm.a_copy.room + CrossedBlocks::kHeaderFloats),
        first_row_(first_row),
        rows_(rows),
        slice_begin_(slice_begin),
        slice_rows_(layout_.SliceRows(slice_begin)) {}

  void Multiply(int64_t slice_index) {
    CopyRows();
    CutIntoTiles();
    const bool is_first = slice_begin_ == 0;
    const float* addend = is_first ? gemm_.residual : gemm_.c;
    CrossedCursor cursor = StartCursor();
    const int64_t column_end = std::min(gemm_.column_end, layout_.columns);
    for (int64_t column = gemm_.column_begin; column < column_end;) {
      const auto vectors = static_cast<int>(
          std::min<int64_t>(CeilDiv(column_end - column, kLanes), kCrossedVectors));
      const int64_t next_column = column + vectors * kLanes;
      cursor.a = copy_;
      cursor.b = Panel(slice_begin_, slice_rows_, column);
      cursor.column_scales = gemm_.b + tables_.column_scales + column;
      cursor.column_terms =
          gemm_.b + tables_.column_terms + slice_index * layout_.padded_columns() + column;
      cursor.last_lanes = kLanes - std::max<int64_t>(next_column - column_end, 0);
      cursor.bias = is_first && gemm_.bias != nullptr ? gemm_.bias + column : kZeroBias;
      cursor.addend =
          addend != nullptr ? addend + first_row_ * cursor.addend_pitch + column : nullptr;
      cursor.c = gemm_.c + first_row_ * gemm_.c_pitch + column;
      AimPrefetches(cursor, vectors, next_column < column_end ? next_column : -1);
      MultiplyCrossedStrip(cursor, vectors, CeilDiv(column_end - column, vectors * kLanes));
      column = next_column;
    }
  }

 private:
  static constexpr float kZeroBias[kCrossedVectors * kLanes] = {};

  bool is_last() const { return slice_begin_ + slice_rows_ == layout_.rows(); }

  const float* Panel(int64_t slice_begin, int64_t slice_rows, int64_t column) const {
    return gemm_.b + slice_begin * layout_.padded_columns() + column * slice_rows;
  }

  void CopyRows() const {
    const int64_t depth = std::min(slice_rows_, layout_.depth);
    // Where a few numbers outweigh the rest, their rounding would swamp the others' products.
    constexpr float kLeastSupportShare = 1.0F / 32;
    const float least_support = std::max(gemm_.b[tables_.least_support],
                                         kLeastSupportShare * static_cast<float>(slice_rows_));
    const RowSlice slice{gemm_.b + tables_.row_scales + slice_begin_, slice_rows_ / depth,
                         gemm_.segment_pitch, depth, least_support};
    const float* a =
        gemm_.a + slice_begin_ / layout_.depth * gemm_.segment_pitch + slice_begin_ % layout_.depth;
    int64_t line = first_row_ / gemm_.line_rows;
    int64_t place = first_row_ % gemm_.line_rows;
    // A row is settled a few rows later, when its stores have landed and its sums are ready.
    constexpr int kLag = 3;
    for (int row = 0; row < rows_ + kLag; ++row) {
      if (row >= kLag) SettleRow(slice, copy_ + (row - kLag) * pitch_);
      if (row >= rows_) continue;
      CopyRow(a + line * gemm_.line_pitch + place * gemm_.a_pitch, slice, copy_ + row * pitch_);
      if (++place < gemm_.line_rows) continue;
      place = 0;
      ++line;
    }
  }

  // A tile's rows are all crossed or all plain, so no row's result depends on its neighbours.
  void CutIntoTiles() {
    const auto is_crossed = [this](int row) { return copy_[row * pitch_ + kRowIsCrossed] != 0; };
    for (int row = 0, end = 0; row < rows_;) {
      while (end < rows_ && is_crossed(end) == is_crossed(row)) ++end;
      for (int left = (end - row + kCrossedRows - 1) / kCrossedRows; left > 0; --left) {
        const int height = (end - row) / left;
        tiles_[tile_count_++] = {static_cast<uint8_t>(height), is_crossed(row)};
        row += height;
      }
    }
  }

  CrossedCursor StartCursor() const {
    const bool clips = is_last() && gemm_.activation.kind == ActivationKind::kClip;
    CrossedCursor cursor{};
    cursor.a_pitch = pitch_;
    cursor.depth = slice_rows_;
    cursor.panel_pitch = slice_rows_ * kPanelColumns;
    cursor.addend_pitch = slice_begin_ == 0 ? gemm_.residual_pitch : gemm_.c_pitch;
    cursor.c_pitch = gemm_.c_pitch;
    cursor.clips_low = clips;
    cursor.clips_high = clips && gemm_.activation.beta < std::numeric_limits<float>::infinity();
    cursor.low = gemm_.activation.alpha;
    cursor.high = gemm_.activation.beta;
    return cursor;
  }

  // The strip fetches the next one, which is in the next slice if `next_column` is negative.
  void AimPrefetches(CrossedCursor& cursor, int vectors, int64_t next_column) const {
    const int64_t slice_end = slice_begin_ + slice_rows_;
    const float* next = next_column >= 0 ? Panel(slice_begin_, slice_rows_, next_column)
                        : is_last()
                            ? gemm_.b + tables_.floats
                            : Panel(slice_end, layout_.SliceRows(slice_end), gemm_.column_begin);
    cursor.prefetch = reinterpret_cast<uintptr_t>(next);
    const int period_bytes = kCrossedPeriod * vectors * kLanes * sizeof(float);
    cursor.prefetch_step =
        std::min<int64_t>((period_bytes + tile_count_ - 1) / tile_count_, 2 * kAlignment);
  }

  // Copying overlaps with no arithmetic, so the last strips fetch the rows for the next copy.
  void FetchNextRows(int64_t count) {
    const int64_t begin = is_last() ? 0 : slice_begin_ + slice_rows_;
    const int64_t first = is_last() ? first_row_ + rows_ : first_row_;
    const int64_t end = std::min({fetched_rows_ + count, int64_t{rows_}, gemm_.rows - first});
    const int64_t numbers = std::min(slice_rows_, layout_.depth - begin);
    for (; fetched_rows_ < end; ++fetched_rows_) {
      const float* row = gemm_.a + (first + fetched_rows_) * gemm_.a_pitch + begin;
      for (int64_t index = 0; index < numbers; index += kPanelColumns) PrefetchToL2(row + index);
    }
  }

  void MultiplyCrossedStrip(CrossedCursor& cursor, int vectors, int64_t strips_left) {
    // A convolution's windows have just been staged.
    const bool fetches = strips_left <= kCrossedRows && gemm_.line_rows == INT64_MAX;
    const int64_t rows_to_fetch =
        fetches ? CeilDiv(rows_ - fetched_rows_, strips_left * tile_count_) : 0;
    // Results are activated while they are still in the first-level cache.
    constexpr int kRowsPerActivation = 40;
    const ActivationKind kind = gemm_.activation.kind;
    const bool activates =
        is_last() && kind != ActivationKind::kNone && kind != ActivationKind::kClip;
    float* results = cursor.c;
    int waiting = 0;
    for (int index = 0; index < tile_count_; ++index) {
      const auto [height, is_crossed] = tiles_[index];
      if (rows_to_fetch > 0) FetchNextRows(rows_to_fetch);
      (is_crossed ? kCrossedTiles<kCrosses>
                  : kCrossedTiles<false>)[vectors - 1][height - 1](cursor);
      waiting += height;
      if (!activates || (waiting < kRowsPerActivation && index + 1 < tile_count_)) continue;
      Activate(gemm_.activation, results, results, (vectors - 1) * kLanes + cursor.last_lanes,
               std::exchange(waiting, 0), cursor.c_pitch);
      results = cursor.c;
    }
  }

  struct Tile {
    uint8_t height;
    bool is_crossed;
  };

  const Gemm& gemm_;
  const PackedLayout& layout_;
  CrossedLayout tables_;
  int64_t pitch_;
  float* copy_;
  int64_t first_row_;
  int rows_;
  int64_t slice_begin_;
  int64_t slice_rows_;
  int64_t fetched_rows_ = 0;
  int tile_count_ = 0;
  Tile tiles_[PackedLayout::kMaxBlockRows];
};

void MultiplyCrossed(const Gemm& gemm) {
  if (gemm.rows == 0) return;
  const int64_t blocks = CeilDiv(gemm.rows, CrossedBlocks(gemm.layout).most_rows);
  const int64_t block_rows = RoundUp(CeilDiv(gemm.rows, blocks), kCrossedRows);
  for (int64_t row = 0; row < gemm.rows; row += block_rows) {
    const auto rows = static_cast<int>(std::min(block_rows, gemm.rows - row));
    int64_t slice = 0;
    for (int64_t begin = 0; begin < gemm.layout.rows(); begin += gemm.layout.SliceRows(begin)) {
      CrossedBlock(gemm, row, rows, begin).Multiply(slice++);
    }
  }
}

}  // namespace

const CrossedRoutines kCrossedRoutines = {.multiply = MultiplyCrossed};

LAMINA_SIMD_END
