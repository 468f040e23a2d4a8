#pragma once

// Rounds floats into pairs of bfloat16 and multiplies those, for *_simd.cc files. Each has a form
// for AVX512-BF16, and a twin for any other processor that rounds alike. The instructions are
// written in assembly, so that enabling them for the compiler cannot leak them into other code.

#include "kernels/cpu/matmul/gemm_tile.h"
#include "kernels/cpu/simd/lanes.h"
#include "platform/cpu_features.h"

LAMINA_SIMD_BEGIN

inline constexpr uint32_t kUpperHalf = 0xFFFF0000;

struct PlainPairUnit : FloatUnit {
  LAMINA_INLINE explicit PlainPairUnit(const TileCursor& cursor) : FloatUnit(cursor) {}

  // The products are exact, and the instruction adds the second one first.
  static LAMINA_INLINE void Accumulate(Vec& sum, Vec value, Vec weights, int /*vector*/) {
    sum = MulAdd(First(value), First(weights), MulAdd(Second(value), Second(weights), sum));
  }

  // The numbers of `low` and then those of `high`, rounded to nearest even. Denormals become zero.
  static LAMINA_INLINE Vec RoundToPairs(Vec low, Vec high) {
    return Join(Rounded(low), Rounded(high), std::make_integer_sequence<int, kLanes>());
  }

 private:
  static LAMINA_INLINE Vec First(Vec pairs) {
    return SameBits<Vec>(SameBits<WrappingInts>(pairs) << 16);
  }
  static LAMINA_INLINE Vec Second(Vec pairs) {
    return SameBits<Vec>(SameBits<WrappingInts>(pairs) & kUpperHalf);
  }

  static LAMINA_INLINE WrappingInts Rounded(Vec numbers) {
    constexpr uint32_t kSign = 0x80000000;
    constexpr int32_t kLeastNormal = 0x00800000;
    constexpr int32_t kInfinity = 0x7F800000;
    constexpr uint32_t kQuiet = 0x00400000;
    const auto bits = SameBits<WrappingInts>(numbers);
    const auto magnitude = SameBits<Ints>(bits & ~kSign);
    WrappingInts rounded = bits + 0x7FFF + ((bits >> 16) & 1);
    rounded = magnitude > kInfinity ? bits | kQuiet : rounded;
    rounded = magnitude < kLeastNormal ? bits & kSign : rounded;
    return rounded & kUpperHalf;
  }

  template <int... kLane>
  static LAMINA_INLINE Vec Join(WrappingInts low, WrappingInts high,
                                std::integer_sequence<int, kLane...> /*lanes*/) {
    return SameBits<Vec>((__builtin_shufflevector(low, high, (2 * kLane)...) >> 16) |
                         __builtin_shufflevector(low, high, (2 * kLane + 1)...));
  }
};

#if defined(LAMINA_SIMD_AVX512)

struct NativePairUnit : FloatUnit {
  LAMINA_INLINE explicit NativePairUnit(const TileCursor& cursor) : FloatUnit(cursor) {}

  static LAMINA_INLINE void Accumulate(Vec& sum, Vec value, Vec weights, int /*vector*/) {
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(value), "v"(weights));
  }
  static LAMINA_INLINE Vec RoundToPairs(Vec low, Vec high) {
    Vec pairs;
    asm volatile("vcvtne2ps2bf16 %2, %1, %0" : "=v"(pairs) : "v"(high), "v"(low));
    return pairs;
  }
};

#endif

// Calls `body` with the best unit that this processor has, as a null pointer.
template <typename Body>
LAMINA_INLINE auto WithPairUnit(const Body& body) {
#if defined(LAMINA_SIMD_AVX512)
  if (platform::HostCpuFeatures().avx512_bf16) return body(static_cast<NativePairUnit*>(nullptr));
#endif
  return body(static_cast<PlainPairUnit*>(nullptr));
}

inline const TileFamily* Bfloat16TileFamilies() {
  return WithPairUnit([]<typename Unit>(Unit*) -> const TileFamily* {
    // The twin needs more registers, and is not worth more code.
    return kTileFamilies < Unit, std::is_same_v<Unit, PlainPairUnit> ? 3 : kMaxTileRows > ;
  });
}

LAMINA_SIMD_END
