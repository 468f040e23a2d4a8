#pragma once

// The register tiles of the matrix product, for gemm_simd.cc.

#include <array>
#include <utility>

#include "kernels/cpu/matmul/gemm.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN

inline constexpr int kMaxTileVectors = 4;
inline constexpr int kMaxTileRows = 8;  // Each row of A takes one of x86's 15 address registers.

// The most rows that leave registers for one row of B and for the values of A.
constexpr int MaxTileRows(int vectors) {
  if (kRegisters == 16) return std::array{8, 6, 4, 2}[vectors - 1];
  if (kLanes == 4) return std::array{8, 8, 6, 5}[vectors - 1];
  return std::array{8, 8, 8, 6}[vectors - 1];
}

// A strip of C, a few vectors wide, that is being computed from the top down.
struct TileCursor {
  const float* a;
  int64_t a_pitch;
  int64_t rows_left_in_line;
  int64_t line_rows;
  int64_t line_gap;  // What the step to a new line adds to a_pitch.
  int64_t segments;
  int64_t segment_pitch;
  int64_t depth;

  const float* b;
  int64_t panel_pitch;
  int64_t last_lanes;  // Of the last vector.
  const Codes* codes;  // What a widening tile fills `b` from.

  const float* bias;
  const float* addend;
  int64_t addend_pitch;
  float* c;
  int64_t c_pitch;
  bool clips_low;
  bool clips_high;  // Relu does without, which shows when the depth is small.
  float low;
  float high;

  // Weights mostly come from memory, so each strip fetches the next a little at every step.
  uintptr_t prefetch;
  int64_t prefetch_step;
};

// Per step of the depth. Two keep up with a tile four panels wide, even if it is run only twice.
// The narrowest tile is already bound by its loads.
constexpr int PrefetchesPerStep(int vectors) {
  if (vectors == 1) return 0;
  return vectors * kLanes > 2 * kPanelColumns ? 2 : 1;
}

template <int kVectors>
LAMINA_INLINE Vec LoadOfStrip(const float* row, int vector, int64_t last_lanes) {
  const float* from = row + vector * kLanes;
  return vector + 1 < kVectors ? Load(from) : LoadFirst(from, last_lanes);
}

template <int kRows>
LAMINA_INLINE void TakeRowsOfA(TileCursor& cursor, const float* (&a)[kRows]) {
  int64_t advance = 0;
  int64_t rows_left = cursor.rows_left_in_line;
  LAMINA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    a[row] = cursor.a + advance;
    advance += cursor.a_pitch;
    if (--rows_left == 0) [[unlikely]] {
      advance += cursor.line_gap;
      rows_left = cursor.line_rows;
    }
  }
  cursor.a += advance;
  cursor.rows_left_in_line = rows_left;
}

// How a tile reads B and multiplies by it. Other units widen B, or take pairs.
struct FloatUnit {
  LAMINA_INLINE explicit FloatUnit(const TileCursor& /*cursor*/) {}

  static LAMINA_INLINE Vec Value(const float* at) { return Splat(*at); }
  static LAMINA_INLINE Vec Weights(const float* at, int /*vector*/) { return Load(at); }
  static LAMINA_INLINE void Accumulate(Vec& sum, Vec value, Vec weights, int /*vector*/) {
#if defined(LAMINA_SIMD_AVX2)
    // With all 16 registers in use, GCC would otherwise reorder these and spill a sum.
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(value), "x"(weights));
#else
    sum = MulAdd(value, weights, sum);
#endif
  }
};

template <typename Unit = FloatUnit, int kRows, int kVectors>
LAMINA_INLINE void AddProducts(int row, Vec value, const Vec (&weights)[kVectors],
                               Vec (&sums)[kRows][kVectors]) {
  LAMINA_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    Unit::Accumulate(sums[row][vector], value, weights[vector], vector);
  }
}

// The next kSteps steps of the depth, which start at index k of A's rows.
template <int kSteps, typename Unit, int kRows, int kVectors>
LAMINA_INLINE void AddSteps(const Unit& unit, const float* const (&a)[kRows], int64_t k,
                            const float* b, int64_t panel_pitch, Vec (&sums)[kRows][kVectors]) {
  LAMINA_UNROLL
  for (int step = 0; step < kSteps; ++step, b += kPanelColumns) {
    Vec weights[kVectors];
    LAMINA_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const int column = vector * kLanes;
      weights[vector] =
          unit.Weights(b + column / kPanelColumns * panel_pitch + column % kPanelColumns, vector);
    }
    LAMINA_UNROLL
    for (int row = 0; row < kRows; ++row) {
      AddProducts<Unit>(row, Unit::Value(a[row] + k + step), weights, sums);
    }
  }
}

template <typename Unit, int kRows, int kVectors>
LAMINA_INLINE void AccumulateTile(const Unit& unit, TileCursor& cursor,
                                  Vec (&sums)[kRows][kVectors]) {
  // AVX2's tiles are so small that a loop's own instructions show.
  constexpr int kPassSteps = kRegisters == 16 && kRows * kVectors >= 10 ? 4 : 1;
  const float* a[kRows];
  TakeRowsOfA(cursor, a);
  const float* b = cursor.b;
  const int64_t panel_pitch = cursor.panel_pitch;
  uintptr_t prefetch = cursor.prefetch;
  const int64_t prefetch_step = cursor.prefetch_step;
  for (int64_t segment = 0; segment < cursor.segments; ++segment) {
    int64_t k = segment * cursor.segment_pitch;
    const int64_t end = k + cursor.depth;
    if constexpr (kPassSteps > 1) {
      for (; k + kPassSteps <= end; k += kPassSteps, b += kPassSteps * kPanelColumns) {
        PrefetchToL2(reinterpret_cast<const std::byte*>(prefetch));
        PrefetchToL2(reinterpret_cast<const std::byte*>(prefetch + kAlignment));
        prefetch += kPassSteps * prefetch_step;
        AddSteps<kPassSteps>(unit, a, k, b, panel_pitch, sums);
      }
      if (k == end) continue;
    }
    do {
      const auto* upcoming = reinterpret_cast<const std::byte*>(prefetch);
      if constexpr (PrefetchesPerStep(kVectors) > 0) PrefetchToL2(upcoming);
      if constexpr (PrefetchesPerStep(kVectors) > 1) PrefetchToL2(upcoming + kAlignment);
      if constexpr (PrefetchesPerStep(kVectors) > 0) prefetch += prefetch_step;
      AddSteps<1>(unit, a, k, b, panel_pitch, sums);
      b += kPanelColumns;
    } while (++k != end);
  }
  cursor.prefetch = prefetch;
}

template <int kRows, int kVectors, typename Function>
LAMINA_INLINE void MapTile(Vec (&sums)[kRows][kVectors], const Function& function) {
  LAMINA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    LAMINA_UNROLL
    for (Vec& sum : sums[row]) sum = function(sum);
  }
}

template <int kRows, int kVectors>
LAMINA_INLINE void FinishTile(TileCursor& cursor, Vec (&sums)[kRows][kVectors]) {
  const int64_t last_lanes = cursor.last_lanes;
  if (const float* addend = cursor.addend; addend != nullptr) {
    LAMINA_UNROLL
    for (int row = 0; row < kRows; ++row) {
      LAMINA_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        sums[row][vector] += LoadOfStrip<kVectors>(addend, vector, last_lanes);
      }
      addend += cursor.addend_pitch;
    }
    cursor.addend = addend;
  }
  if (cursor.clips_low) MapTile(sums, [low = Splat(cursor.low)](Vec sum) { return Max(low, sum); });
  if (cursor.clips_high)
    MapTile(sums, [high = Splat(cursor.high)](Vec sum) { return Min(high, sum); });
  float* c = cursor.c;
  const int64_t c_pitch = cursor.c_pitch;
  LAMINA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    LAMINA_UNROLL
    for (int vector = 0; vector + 1 < kVectors; ++vector) {
      Store(sums[row][vector], c + vector * kLanes);
    }
    StoreFirst(sums[row][kVectors - 1], c + (kVectors - 1) * kLanes, last_lanes);
    c += c_pitch;
  }
  cursor.c = c;
}

// Rows of results lie too far apart for hardware to foresee.
template <int kRows, int kVectors>
LAMINA_INLINE void FetchResults(const TileCursor& cursor) {
  const auto fetch = [](const float* first, int64_t pitch) {
    LAMINA_UNROLL for (int row = 0; row < kRows; ++row, first += pitch) {
      LAMINA_UNROLL for (int column = 0; column < kVectors * kLanes; column += kPanelColumns) {
        PrefetchToL2(first + column);
      }
    }
  };
  fetch(cursor.c, cursor.c_pitch);
  if (cursor.addend != nullptr) fetch(cursor.addend, cursor.addend_pitch);
}

// Computes the next `tiles` tiles of the strip.
template <typename Unit, int kRows, int kVectors>
void MultiplyTiles(TileCursor& cursor, int64_t tiles) {
  const Unit unit(cursor);
  for (; tiles > 0; --tiles) {
    Vec sums[kRows][kVectors];
    LAMINA_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vec bias = LoadOfStrip<kVectors>(cursor.bias, vector, cursor.last_lanes);
      LAMINA_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row][vector] = bias;
    }
    if constexpr (kLanes == 16) FetchResults<kRows, kVectors>(cursor);
    AccumulateTile(unit, cursor, sums);
    FinishTile(cursor, sums);
  }
}

using TileFunction = void (*)(TileCursor& cursor, int64_t tiles);

// The tiles of one width, by height - 1.
struct TileFamily {
  int max_rows;
  std::array<TileFunction, kMaxTileRows> functions;
};

template <typename Unit, int kVectors, int... kIndex>
constexpr TileFamily TilesOfWidth(std::integer_sequence<int, kIndex...>) {
  return {sizeof...(kIndex), {MultiplyTiles<Unit, kIndex + 1, kVectors>...}};
}

template <int kVectors, int kMostRows>
using TileHeights = std::make_integer_sequence<int, std::min(MaxTileRows(kVectors), kMostRows)>;

// By vectors - 1.
template <typename Unit, int kMostRows = kMaxTileRows>
inline constexpr TileFamily kTileFamilies[kMaxTileVectors] = {
    TilesOfWidth<Unit, 1>(TileHeights<1, kMostRows>()),
    TilesOfWidth<Unit, 2>(TileHeights<2, kMostRows>()),
    TilesOfWidth<Unit, 3>(TileHeights<3, kMostRows>()),
    TilesOfWidth<Unit, 4>(TileHeights<4, kMostRows>()),
};

LAMINA_SIMD_END
