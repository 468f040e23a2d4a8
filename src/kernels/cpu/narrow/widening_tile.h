#pragma once

// The first tile of a strip of narrow weights, for gemm_simd.cc. It widens them in registers, and
// leaves them for the other tiles. Those stores then hide behind its own multiplications.

#include "kernels/cpu/matmul/gemm_tile.h"
#include "kernels/cpu/narrow/codes_inl.h"

LAMINA_SIMD_BEGIN

// Only the usual width of strip has such tiles.
inline constexpr int kWideningVectors = kRegisters == 16 ? 2 : 4;
inline constexpr int kWideningRows = 4;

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

inline void MultiplyWideningTile(TileCursor& cursor, int64_t tiles) {
  DispatchCoding(*cursor.codes, [&]<typename Coding>(Coding) {
    MultiplyTiles<DecodingUnit<Coding>, kWideningRows, kWideningVectors>(cursor, tiles);
  });
}

LAMINA_SIMD_END
