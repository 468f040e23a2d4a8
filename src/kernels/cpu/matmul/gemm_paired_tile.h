#pragma once

// Tiles for 8 or 24 columns, which would leave half of a 16-lane vector idle. They take two steps
// of the depth at once, in neighbouring lanes, and add the neighbours at the end.

#include "kernels/cpu/matmul/gemm_tile.h"

LAMINA_SIMD_BEGIN

// Interleaves a row of B with the next, or with zeros. Each result covers half a panel.
template <bool kHasNext, int kHalves>
LAMINA_INLINE void LoadPairedWeights(const float* b, int64_t panel_pitch, Vec (&weights)[kHalves]) {
  LAMINA_UNROLL
  for (int half = 0; half < kHalves; ++half) {
    const float* panel = b + half / 2 * panel_pitch;
    const Vec next = kHasNext ? Load(panel + kPanelColumns) : Zero();
    weights[half] = half % 2 == 0 ? ZipLower(Load(panel), next) : ZipUpper(Load(panel), next);
  }
}

template <int kRows, int kHalves>
LAMINA_INLINE void AccumulatePairs(TileCursor& cursor, Vec (&sums)[kRows][kHalves]) {
  const float* a[kRows];
  TakeRowsOfA(cursor, a);
  const float* b = cursor.b;
  const int64_t panel_pitch = cursor.panel_pitch;
  Vec weights[kHalves];
  for (int64_t segment = 0; segment < cursor.segments; ++segment) {
    int64_t k = segment * cursor.segment_pitch;
    const int64_t last = k + cursor.depth - 1;
    for (; k < last; k += 2, b += 2 * kPanelColumns) {
      LoadPairedWeights<true>(b, panel_pitch, weights);
      LAMINA_UNROLL
      for (int row = 0; row < kRows; ++row) AddProducts(row, SplatPair(a[row] + k), weights, sums);
    }
    if (k != last) continue;
    LoadPairedWeights<false>(b, panel_pitch, weights);
    b += kPanelColumns;
    LAMINA_UNROLL
    for (int row = 0; row < kRows; ++row)
      AddProducts(row, SplatWithZeros(a[row][k]), weights, sums);
  }
}

template <int kRows, int kHalves>
void MultiplyPairedTiles(TileCursor& cursor, int64_t tiles) {
  constexpr int kVectors = (kHalves + 1) / 2;
  for (; tiles > 0; --tiles) {
    Vec pairs[kRows][kHalves];
    LAMINA_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      const Vec bias = LoadOfStrip<kVectors>(cursor.bias, half / 2, cursor.last_lanes);
      const Vec first = half % 2 == 0 ? ZipLower(bias, Zero()) : ZipUpper(bias, Zero());
      LAMINA_UNROLL
      for (int row = 0; row < kRows; ++row) pairs[row][half] = first;
    }
    AccumulatePairs(cursor, pairs);

    Vec sums[kRows][kVectors];
    LAMINA_UNROLL
    for (int row = 0; row < kRows; ++row) {
      LAMINA_UNROLL
      for (int half = 0; half < kHalves; half += 2) {
        sums[row][half / 2] =
            SumPairs(pairs[row][half], pairs[row][half + 1 < kHalves ? half + 1 : half]);
      }
    }
    FinishTile(cursor, sums);
  }
}

template <int kHalves, int... kIndex>
constexpr TileFamily PairedTilesOfWidth(std::integer_sequence<int, kIndex...>) {
  return {sizeof...(kIndex), {MultiplyPairedTiles<kIndex + 1, kHalves>...}};
}

// By vectors - 1. Narrower vectors have no use for them.
inline constexpr int kPairedTileRows = kLanes == kPanelColumns ? kMaxTileRows : 0;
inline constexpr TileFamily kPairedTileFamilies[] = {
    PairedTilesOfWidth<1>(std::make_integer_sequence<int, kPairedTileRows>()),
    PairedTilesOfWidth<3>(std::make_integer_sequence<int, kPairedTileRows>()),
};

LAMINA_SIMD_END
