#pragma once

// Elementary functions of vectors, for *_simd.cc files. The polynomials are minimax fits, and the
// stated errors are tested. NaN passes through all of them.

#include <numbers>

#include "kernels/cpu/simd/vec.h"
#include "ops/activation.h"

LAMINA_SIMD_BEGIN

// The coefficients go from the highest power down.
template <typename... Floats>
LAMINA_INLINE Vec Polynomial(Vec x, float highest, Floats... others) {
  Vec sum = Splat(highest);
  ((sum = MulAdd(sum, x, Splat(others))), ...);
  return sum;
}

// 2^x within 3e-7 relative. It is cheaper than Exp where the base folds into a scale, as in
// softmax.
#if defined(LAMINA_SIMD_AVX512)

LAMINA_INLINE Vec Exp2(Vec x) {
  // One instruction gives x - floor(x), and one scales by 2^floor(x), for any x at all.
  const Vec fraction = _mm512_maskz_reduce_ps(0xFFFF, x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  return Ldexp(Polynomial(fraction, 0.00186718803f, 0.00901690677f, 0.0558000025f, 0.240164425f,
                          0.693151314f, 1.0f),
               x);
}
LAMINA_INLINE Vec Exp2InRange(Vec x) { return Exp2(x); }
LAMINA_INLINE Vec Exp2OfNegative(Vec x) { return Exp2(x); }

#else

LAMINA_INLINE Vec Exp2NearZero(Vec x) {
  return Polynomial(x, 0.00132647807f, 0.00967153197f, 0.055507338f, 0.240222418f, 0.693146977f,
                    1.0f);
}

// For x in [-127, 128]. From 127.5 on it gives infinity, and for a denormal it may give zero.
LAMINA_INLINE Vec Exp2InRange(Vec x) {
  const Vec whole = Round(x);
  return Ldexp(Exp2NearZero(x - whole), whole);
}

// For x <= 0, down to the least denormal.
LAMINA_INLINE Vec Exp2OfNegative(Vec x) {
  const Vec bounded = Max(Splat(-152), x);
  const Vec whole = Round(bounded);
  return Ldexp(Exp2NearZero(bounded - whole), whole + Splat(32)) * Splat(0x1p-32f);
}

LAMINA_INLINE Vec Exp2(Vec x) { return Exp2InRange(Clip(x, Splat(-127), Splat(128))); }

#endif

// e^x is (1 + fraction) * 2^exponent.
struct ExpParts {
  Vec fraction;
  Vec exponent;
};

LAMINA_INLINE ExpParts SplitExp(Vec x) {
  const Vec exponent = Round(x * Splat(std::numbers::log2e_v<float>));
  // ln 2 in two parts, the first short enough that its product is exact.
  const Vec rest =
      NegMulAdd(exponent, Splat(-2.12194440e-4f), NegMulAdd(exponent, Splat(0.693359375f), x));
  const Vec tail =
      Polynomial(rest, 0.00138825498f, 0.00836652573f, 0.0416671997f, 0.166665436f, 0.499999982f);
  return {MulAdd(tail, rest * rest, rest), exponent};
}

// Within 2e-7 relative, over the whole range.
LAMINA_INLINE Vec Exp(Vec x) {
  const ExpParts parts = SplitExp(Clip(x, Splat(-110), Splat(90)));
  const Vec half = Round(parts.exponent * Splat(0.5f));  // Two steps keep Ldexp in its range.
  return Ldexp(Ldexp(parts.fraction + Splat(1), half), parts.exponent - half);
}

// e^x - 1 for x in [-80, 80], accurate near zero.
LAMINA_INLINE Vec Expm1InRange(Vec x) {
  const ExpParts parts = SplitExp(x);
  const Vec scale = Ldexp(Splat(1), parts.exponent);
  return MulAdd(parts.fraction, scale, scale - Splat(1));
}

LAMINA_INLINE Vec OnePlusExpOfMinus(Vec x) {
  return Splat(1) + Exp2(x * Splat(-std::numbers::log2e_v<float>));
}

// Within 2e-7 absolute, and 1e-5 relative.
LAMINA_INLINE Vec Sigmoid(Vec x) {
  const Vec quotient = Splat(1) / OnePlusExpOfMinus(x);
  const Mask nearly_denormal = Less(x, Splat(-87));  // The divisor is about to overflow.
  return AnyLane(nearly_denormal) ? Select(nearly_denormal, Exp(x), quotient) : quotient;
}
LAMINA_INLINE Vec Silu(Vec x) { return x / OnePlusExpOfMinus(x); }

// Within 4e-7 relative.
LAMINA_INLINE Vec Tanh(Vec x) {
  const Vec magnitude = Min(Splat(10), Abs(x));
  const Vec grown = Expm1InRange(magnitude + magnitude);
  return CopySign(grown / (grown + Splat(2)), x);
}

// Within 4e-7 relative.
LAMINA_INLINE Vec Erf(Vec x) {
  const Vec magnitude = Min(Splat(4), Abs(x));
  const Vec log_erfc = magnitude * Polynomial(magnitude, -4.05990147e-05f, 0.000380250179f,
                                              -0.00124974533f, -0.000208338174f, 0.019323485f,
                                              -0.102814997f, -0.636616415f, -1.12837921f);
  return CopySign(Expm1InRange(log_erfc), x);
}

// Within 3e-7 * max(1, |x|).
LAMINA_INLINE Vec Gelu(Vec x) {
  const Vec magnitude = Min(Splat(6), Abs(x));
  // The normal distribution's tail beyond `magnitude`.
  const Vec tail =
      Exp2InRange(Polynomial(magnitude, 2.76618802e-05f, -0.0007204728f, 0.00791625608f,
                             -0.0531509622f, -0.458969943f, -1.15113667f, -0.999999354f));
  const Vec share = Select(Less(x, Zero()), tail, Splat(1) - tail);
  return x * Select(Less(x, Splat(-6)), Zero(), share);
}

// Within 3e-7 * max(1, |x|). It uses (1 + tanh u) / 2 = sigmoid 2u.
LAMINA_INLINE Vec GeluTanh(Vec x) {
  constexpr float kTwiceRoot = 1.5957691216f;  // 2 * sqrt(2 / pi)
  return x / OnePlusExpOfMinus(x * Polynomial(x * x, kTwiceRoot * 0.044715f, kTwiceRoot));
}

LAMINA_INLINE Vec LeakyRelu(Vec x, Vec slope) { return Select(Less(x, Zero()), slope * x, x); }

LAMINA_INLINE Vec HardSigmoid(Vec x, Vec slope, Vec offset) {
  return Clip(MulAdd(x, slope, offset), Zero(), Splat(1));
}

// Applies `activation` to `rows` runs of `count` floats, which start `pitch` floats apart in both
// arrays. They may be the same array. Kernels call this on results that are still in the cache.
void Activate(const Activation& activation, const float* in, float* out, int64_t count,
              int64_t rows = 1, int64_t pitch = 0);

LAMINA_SIMD_END
