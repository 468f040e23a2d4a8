#pragma once

// vec.h on Highway. The instruction set is enabled by pragma, for our namespace alone: a compiler
// flag would also apply to inline functions that the linker shares with the other builds.

#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLE_F16C
#if defined(LAMINA_SIMD_AVX512)
#define HWY_BASELINE_TARGETS HWY_AVX3
#define LAMINA_SIMD_NAMESPACE avx512
#elif defined(LAMINA_SIMD_AVX2)
#define HWY_BASELINE_TARGETS HWY_AVX2
#define LAMINA_SIMD_NAMESPACE avx2
#else
#define HWY_BASELINE_TARGETS HWY_NEON
#define LAMINA_SIMD_NAMESPACE neon
#endif

#include <hwy/highway.h>

#include <cstring>
#include <utility>

#if defined(HWY_TARGET_STR)
#define LAMINA_PUSH_TARGET HWY_PUSH_ATTRIBUTES(HWY_TARGET_STR)
#define LAMINA_POP_TARGET HWY_POP_ATTRIBUTES
#else
#define LAMINA_PUSH_TARGET
#define LAMINA_POP_TARGET
#endif

// The pragmas come last, since GCC 14 and later drop whatever follows one in a macro.
#define LAMINA_SIMD_BEGIN                        \
  namespace lamina::cpu::LAMINA_SIMD_NAMESPACE { \
  LAMINA_PUSH_TARGET
#define LAMINA_SIMD_END \
  }                     \
  LAMINA_POP_TARGET

LAMINA_SIMD_BEGIN

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int kLanes = HWY_MAX_BYTES / sizeof(float);
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX2 ? 16 : 32;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<int32_t>;

// The bare register type, so that argument-dependent lookup does not find Highway's functions.
using Vec = float __attribute__((vector_size(HWY_MAX_BYTES)));
using Mask = hn::Mask<FloatTag>;

LAMINA_INLINE hn::Vec<FloatTag> ToHighway(Vec v) { return hn::Vec<FloatTag>{v}; }

LAMINA_INLINE Vec Zero() { return hn::Zero(FloatTag()).raw; }
LAMINA_INLINE Vec Splat(float x) { return hn::Set(FloatTag(), x).raw; }
LAMINA_INLINE Vec Load(const float* from) { return hn::LoadU(FloatTag(), from).raw; }
LAMINA_INLINE void Store(Vec v, float* to) { hn::StoreU(ToHighway(v), FloatTag(), to); }

LAMINA_INLINE Mask FirstLanes(int64_t count) {
  const auto lanes = static_cast<uint8_t>(count < kLanes ? count : kLanes);
  return hn::FirstN(FloatTag(), lanes);
}

LAMINA_INLINE Vec LoadFirst(const float* from, int64_t count) {
#if defined(LAMINA_SIMD_NEON)
  if (count >= kLanes) return Load(from);
  return Vec{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#else
  return hn::MaskedLoad(FirstLanes(count), FloatTag(), from).raw;
#endif
}

LAMINA_INLINE void StoreFirst(Vec v, float* to, int64_t count) {
#if defined(LAMINA_SIMD_AVX512)
  hn::BlendedStore(ToHighway(v), FirstLanes(count), FloatTag(), to);
#else
  // NEON has no masked store, and AVX2's is microcoded on AMD cores.
  if (count >= kLanes) return Store(v, to);
#if defined(LAMINA_SIMD_AVX2)
  __m128 quarter = _mm256_castps256_ps128(v);
  if ((count & 4) != 0) {
    _mm_storeu_ps(to, quarter);
    quarter = _mm256_extractf128_ps(v, 1);
    to += 4;
  }
#else
  const Vec quarter = v;
#endif
  const int64_t rest = count & 3;
  if (rest > 0) to[0] = quarter[0];
  if (rest > 1) to[1] = quarter[1];
  if (rest > 2) to[2] = quarter[2];
#endif
}

LAMINA_INLINE Vec MulAdd(Vec a, Vec b, Vec c) {
  return hn::MulAdd(ToHighway(a), ToHighway(b), ToHighway(c)).raw;
}
LAMINA_INLINE Vec NegMulAdd(Vec a, Vec b, Vec c) {
  return hn::NegMulAdd(ToHighway(a), ToHighway(b), ToHighway(c)).raw;
}

#if defined(LAMINA_SIMD_NEON)
// Highway's versions drop a NaN here.
LAMINA_INLINE Vec Min(Vec a, Vec b) { return vminq_f32(a, b); }
LAMINA_INLINE Vec Max(Vec a, Vec b) { return vmaxq_f32(a, b); }
#else
LAMINA_INLINE Vec Min(Vec a, Vec b) { return hn::Min(ToHighway(a), ToHighway(b)).raw; }
LAMINA_INLINE Vec Max(Vec a, Vec b) { return hn::Max(ToHighway(a), ToHighway(b)).raw; }
#endif

LAMINA_INLINE Vec Abs(Vec x) { return hn::Abs(ToHighway(x)).raw; }
LAMINA_INLINE Vec Neg(Vec x) { return -x; }
LAMINA_INLINE Vec Sqrt(Vec x) { return hn::Sqrt(ToHighway(x)).raw; }
LAMINA_INLINE Vec Floor(Vec x) { return hn::Floor(ToHighway(x)).raw; }
LAMINA_INLINE Vec Ceil(Vec x) { return hn::Ceil(ToHighway(x)).raw; }
LAMINA_INLINE Vec Round(Vec x) { return hn::Round(ToHighway(x)).raw; }
LAMINA_INLINE Vec CopySign(Vec magnitude, Vec sign) {
  return hn::CopySign(ToHighway(magnitude), ToHighway(sign)).raw;
}

LAMINA_INLINE Mask Less(Vec a, Vec b) { return hn::Lt(ToHighway(a), ToHighway(b)); }
LAMINA_INLINE Mask LessEqual(Vec a, Vec b) { return hn::Le(ToHighway(a), ToHighway(b)); }
LAMINA_INLINE Mask Equal(Vec a, Vec b) { return hn::Eq(ToHighway(a), ToHighway(b)); }
LAMINA_INLINE Mask IsNan(Vec x) { return hn::IsNaN(ToHighway(x)); }
LAMINA_INLINE bool AnyLane(Mask mask) { return !hn::AllFalse(FloatTag(), mask); }
LAMINA_INLINE Vec Select(Mask mask, Vec yes, Vec no) {
  return hn::IfThenElse(mask, ToHighway(yes), ToHighway(no)).raw;
}

LAMINA_INLINE float SumOfLanes(Vec v) {
  return hn::GetLane(hn::SumOfLanes(FloatTag(), ToHighway(v)));
}
LAMINA_INLINE float MaxOfLanes(Vec v) {
  return hn::GetLane(hn::MaxOfLanes(FloatTag(), ToHighway(v)));
}
LAMINA_INLINE float MinOfLanes(Vec v) {
  return hn::GetLane(hn::MinOfLanes(FloatTag(), ToHighway(v)));
}

LAMINA_INLINE Vec Ldexp(Vec x, Vec exponent) {
#if defined(LAMINA_SIMD_AVX512)
  return _mm512_maskz_scalef_ps(0xFFFF, x, exponent);
#else
  // Adding 2^23 leaves the biased exponent in the low bits.
  const auto biased = hn::BitCast(IntTag(), ToHighway(exponent + Splat(0x1p23f + 127)));
  return x * hn::BitCast(FloatTag(), hn::ShiftLeft<23>(biased)).raw;
#endif
}

LAMINA_INLINE Vec SplatPair(const float* from) {
  double pair = 0;
  std::memcpy(&pair, from, sizeof(pair));
  return hn::BitCast(FloatTag(), hn::Set(hn::ScalableTag<double>(), pair)).raw;
}

LAMINA_INLINE Vec SplatWithZeros(float x) {
  return hn::OddEven(ToHighway(Zero()), ToHighway(Splat(x))).raw;
}

// Highway's versions of these stay within 128-bit blocks.
template <int kFirst, int... kLane>
LAMINA_INLINE Vec ZipFrom(Vec a, Vec b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * kLanes)...);
}
template <int kFirst, int... kLane>
LAMINA_INLINE Vec EveryOtherLane(Vec a, Vec b, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(a, b, (kFirst + 2 * kLane)...);
}

using AllLanes = std::make_integer_sequence<int, kLanes>;
LAMINA_INLINE Vec ZipLower(Vec a, Vec b) { return ZipFrom<0>(a, b, AllLanes()); }
LAMINA_INLINE Vec ZipUpper(Vec a, Vec b) { return ZipFrom<kLanes / 2>(a, b, AllLanes()); }
LAMINA_INLINE Vec SumPairs(Vec a, Vec b) {
  return EveryOtherLane<0>(a, b, AllLanes()) + EveryOtherLane<1>(a, b, AllLanes());
}

LAMINA_INLINE void StoreInterleaved(Vec a, Vec b, Vec c, float* to) {
  hn::StoreInterleaved3(ToHighway(a), ToHighway(b), ToHighway(c), FloatTag(), to);
}

// One step of a transposition: swaps the off-diagonal blocks of every square of side 2 * kSide.
template <int kSide, int... kLane>
LAMINA_INLINE void SwapBlocks(Vec (&rows)[kLanes], std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row) {
    if ((row & kSide) != 0) continue;
    const Vec upper = rows[row];
    const Vec lower = rows[row | kSide];
    rows[row] = __builtin_shufflevector(upper, lower,
                                        ((kLane & kSide) != 0 ? kLanes + kLane - kSide : kLane)...);
    rows[row | kSide] = __builtin_shufflevector(
        upper, lower, ((kLane & kSide) != 0 ? kLanes + kLane : kLane + kSide)...);
  }
  if constexpr (kSide > 1) SwapBlocks<kSide / 2>(rows, lanes);
}

LAMINA_INLINE void Transpose(Vec (&rows)[kLanes]) { SwapBlocks<kLanes / 2>(rows, AllLanes()); }

LAMINA_SIMD_END
