#pragma once

// Logarithms and powers of vectors, for *_simd.cc files.

#include <cmath>

#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN

// log((1 + s) / (1 - s)) by its series, for |s| <= 1/3.
LAMINA_INLINE Vec LogOfRatio(Vec s) {
  return s * Polynomial(s * s, 2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f);
}

// The whole number nearest to log2(x), for a normal x > 0.
LAMINA_INLINE Vec NearestExponent(Vec x) {
  const auto of_part = []<typename Floats>(Floats part) {
    using Ints = decltype(part < 0);
    constexpr int32_t kRootOfHalf = 0x3F3504F3;
    return __builtin_convertvector(((reinterpret_cast<Ints>(part) & INT32_MAX) - kRootOfHalf) >> 23,
                                   Floats);
  };
#if defined(LAMINA_SIMD_PORTABLE)
  return EachQuad(of_part, x);
#else
  return of_part(x);
#endif
}

// Within 4e-7 relative.
LAMINA_INLINE Vec Log(Vec x) {
  const Vec lift =
      Select(Less(x, Splat(0x1p-126f)), Splat(24), Zero());  // Makes a denormal normal.
  const Vec lifted = Ldexp(x, lift);
  const Vec exponent = NearestExponent(lifted);
  const Vec half = Round(exponent * Splat(0.5f));  // Two steps keep Ldexp in its range.
  const Vec mantissa = Ldexp(Ldexp(lifted, Neg(half)), half - exponent);
  Vec result = MulAdd(exponent - lift, Splat(std::numbers::ln2_v<float>),
                      LogOfRatio((mantissa - Splat(1)) / (mantissa + Splat(1))));
  result = Select(Less(x, Splat(INFINITY)), result, x);
  result = Select(Equal(x, Zero()), Splat(-INFINITY), result);
  return Select(Less(x, Zero()), Splat(NAN), result);
}

// x^y for x >= 0 and y != 0.
LAMINA_INLINE Vec PowerOfPositive(Vec x, Vec y) { return Exp(y * Log(x)); }

LAMINA_SIMD_END
