#pragma once

// The first tile of a strip of narrow weights, for gemm_simd.cc. It widens them in registers, and
// leaves them for the other tiles. Those stores then hide behind its own multiplications.

#include "kernels/cpu/matmul/gemm_tile.h"
#include "kernels/cpu/narrow/codes_inl.h"

LAMINA_SIMD_BEGIN

// Only the usual width of strip has such tiles.
inline constexpr int kWideningVectors = kRegisters == 16 ? 2 : 4;
inline constexpr int kLeastWideningRows = 4;
inline constexpr int kMostWideningRows = MaxTileRows(kWideningVectors);

// The taller it is, the better it hides its stores. But a very low tile after it is bound by loads.
constexpr int WideningRows(int rows) {
  if (rows <= kMostWideningRows) return rows;
  return std::clamp(rows - kLeastWideningRows, kLeastWideningRows, kMostWideningRows);
}

template <typename Coding>
class DecodingUnit : public FloatUnit {
 public:
  LAMINA_INLINE explicit DecodingUnit(const TileCursor& cursor)
      : FloatUnit(cursor),
        codes_(Coding::Data(*cursor.codes)),
        widened_(const_cast<float*>(cursor.b)) {
    LAMINA_UNROLL
    for (int vector = 0; vector < kWideningVectors; ++vector) {
      const int64_t lanes = vector + 1 < kWideningVectors ? kLanes : cursor.last_lanes;
      decoders_[vector] = Coding::Decode::OfLanes(*cursor.codes, vector * kLanes, lanes);
    }
  }

  LAMINA_INLINE Vec Weights(const float* at, int vector) const {
    const int64_t index = at - widened_;
    const Vec weights = decoders_[vector](LoadCodes(codes_ + index));
    Store(weights, widened_ + index);
    return weights;
  }

 private:
  const typename Coding::Code* codes_;
  float* widened_;
  typename Coding::Decode decoders_[kWideningVectors];
};

template <int kRows>
void MultiplyWideningTiles(TileCursor& cursor, int64_t tiles) {
  DispatchCoding(*cursor.codes, [&]<typename Coding>(Coding) {
    MultiplyTiles<DecodingUnit<Coding>, kRows, kWideningVectors>(cursor, tiles);
  });
}

// By height - kLeastWideningRows.
inline constexpr TileFunction kWideningTiles[] = {MultiplyWideningTiles<kLeastWideningRows>,
                                                  MultiplyWideningTiles<kLeastWideningRows + 1>,
                                                  MultiplyWideningTiles<kMostWideningRows>};

LAMINA_SIMD_END
