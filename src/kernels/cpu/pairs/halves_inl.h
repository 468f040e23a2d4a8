#pragma once

// Products of float16, for *_simd.cc files. Each of the two steps of a pair has its own sum, which
// is float16 too, since that is what doubles ARM's rate. They join a float32 sum after every slice.
// A row of a panel holds the first numbers of its 16 pairs, and then the second ones.

#include "kernels/cpu/matmul/gemm_tile.h"
#include "kernels/cpu/narrow/codes_inl.h"
#include "kernels/cpu/simd/lanes.h"
#include "platform/cpu_features.h"

LAMINA_SIMD_BEGIN

LAMINA_INLINE void StoreHalves(Vec numbers, HalfBits* to) {
#if defined(LAMINA_SIMD_PORTABLE)
  float lanes[kLanes];
  Store(numbers, lanes);
  for (int lane = 0; lane < kLanes; ++lane) to[lane] = NarrowToHalf(lanes[lane]);
#elif defined(LAMINA_SIMD_NEON)
  vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(numbers)));
#else
  auto halves = hn::Zero(hn::Rebind<uint16_t, FloatTag>()).raw;
  asm("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(numbers));
  StoreAll(halves, to);
#endif
}

struct HalfRounder {
  static LAMINA_INLINE Vec RoundToPairs(Vec low, Vec high) {
#if defined(LAMINA_SIMD_NEON)
    return vreinterpretq_f32_f16(vcvt_high_f16_f32(vcvt_f16_f32(low), high));
#else
    HalfBits halves[2 * kLanes];
    StoreHalves(low, halves);
    StoreHalves(high, halves + kLanes);
    return LoadAll<Vec>(halves);
#endif
  }
};

// The twin for processors without the arithmetic. It rounds to float32 on the way to float16, so
// once in a few thousand steps a sum differs in its last bit.
template <int kVectors>
void MultiplyPlainHalfRows(TileCursor& cursor, int64_t rows) {
  for (; rows > 0; --rows) {
    const float* a[1];
    TakeRowsOfA(cursor, a);
    HalfBits halves[kVectors][2][kLanes] = {};
    const float* b = cursor.b;
    for (int64_t segment = 0; segment < cursor.segments; ++segment) {
      for (int64_t k = 0; k < cursor.depth; ++k, b += kPanelColumns) {
        const auto pair =
            LoadAll<std::array<HalfBits, 2>>(a[0] + segment * cursor.segment_pitch + k);
        for (int step = 0; step < 2; ++step) {
          const Vec value = Splat(WidenHalf(pair[step]));
          for (int vector = 0; vector < kVectors; ++vector) {
            const int column = vector * kLanes;
            const auto* row =
                reinterpret_cast<const HalfBits*>(b + column / kPanelColumns * cursor.panel_pitch);
            const Vec weights = LoadCodes(row + step * kPanelColumns + column % kPanelColumns);
            HalfBits* sum = halves[vector][step];
            StoreHalves(MulAdd(value, weights, LoadCodes(sum)), sum);
          }
        }
      }
    }
    Vec sums[1][kVectors];
    for (int vector = 0; vector < kVectors; ++vector) {
      sums[0][vector] = LoadCodes(halves[vector][0]) + LoadCodes(halves[vector][1]) +
                        LoadOfStrip<kVectors>(cursor.bias, vector, cursor.last_lanes);
    }
    FinishTile(cursor, sums);
  }
}

inline constexpr TileFamily kPlainHalfFamilies[kMaxTileVectors] = {{1, {MultiplyPlainHalfRows<1>}},
                                                                   {1, {MultiplyPlainHalfRows<2>}},
                                                                   {1, {MultiplyPlainHalfRows<3>}},
                                                                   {1, {MultiplyPlainHalfRows<4>}}};

#if defined(LAMINA_SIMD_NEON)

// Its four vectors are a whole row of a panel. In assembly, so that enabling the instruction for
// the compiler cannot leak it into other code.
struct HalfUnit : FloatUnit {
  LAMINA_INLINE explicit HalfUnit(const TileCursor& cursor) : FloatUnit(cursor) {}

  static LAMINA_INLINE Vec Value(const float* at) {
    Vec pair;
    asm("ldr %s0, %1" : "=x"(pair) : "m"(*at));
    return pair;
  }
  static LAMINA_INLINE void Accumulate(Vec& sum, Vec pair, Vec weights, int vector) {
    if (vector < 2) {
      asm(".arch armv8.2-a+crypto+dotprod+fp16\n\tfmla %0.8h, %1.8h, %2.h[0]"
          : "+w"(sum)
          : "w"(weights), "x"(pair));
    } else {
      asm(".arch armv8.2-a+crypto+dotprod+fp16\n\tfmla %0.8h, %1.8h, %2.h[1]"
          : "+w"(sum)
          : "w"(weights), "x"(pair));
    }
  }
};

template <int kRows, int kVectors>
void MultiplyHalfTiles(TileCursor& cursor, int64_t tiles) {
  for (; tiles > 0; --tiles) {
    Vec halves[kRows][kMaxTileVectors];
    MapTile(halves, [](const Vec&) { return Zero(); });
    AccumulateTile(HalfUnit(cursor), cursor, halves);
    Vec sums[kRows][kVectors];
    LAMINA_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const auto widened = [vector](Vec eight) -> Vec {
        const float16x8_t numbers = vreinterpretq_f16_f32(eight);
        return vector % 2 == 0 ? vcvt_f32_f16(vget_low_f16(numbers)) : vcvt_high_f32_f16(numbers);
      };
      const Vec bias = LoadOfStrip<kVectors>(cursor.bias, vector, cursor.last_lanes);
      LAMINA_UNROLL
      for (int row = 0; row < kRows; ++row) {
        sums[row][vector] =
            widened(halves[row][vector / 2]) + widened(halves[row][2 + vector / 2]) + bias;
      }
    }
    FinishTile(cursor, sums);
  }
}

template <int kVectors, int... kIndex>
constexpr TileFamily HalfTilesOfWidth(std::integer_sequence<int, kIndex...>) {
  return {sizeof...(kIndex), {MultiplyHalfTiles<kIndex + 1, kVectors>...}};
}

using HalfTileHeights = TileHeights<kMaxTileVectors, kMaxTileRows>;
inline constexpr TileFamily kHalfFamilies[kMaxTileVectors] = {
    HalfTilesOfWidth<1>(HalfTileHeights()), HalfTilesOfWidth<2>(HalfTileHeights()),
    HalfTilesOfWidth<3>(HalfTileHeights()), HalfTilesOfWidth<4>(HalfTileHeights())};

#endif

inline const TileFamily* HalfTileFamilies() {
#if defined(LAMINA_SIMD_NEON)
  if (platform::HostCpuFeatures().neon_fp16) return kHalfFamilies;
#endif
  return kPlainHalfFamilies;
}

LAMINA_SIMD_END
