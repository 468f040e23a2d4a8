#pragma once

// Functions of a float64 without branches or calls, so that loops over them are vectorised. Each is
// within a few units of the last place.

#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN

// e^x as (1 + rest) * 2^power, for x within 1,000 of 0.
struct SplitExponential {
  double rest;
  double power;
};

// Doubles of this size have no fraction.
inline constexpr double kRoundsDoubles = 0x1.8p52;

LAMINA_INLINE SplitExponential SplitExp(double x) {
  constexpr double kLn2High = 0x1.62e42fee00000p-1;  // Short, so that its multiples are exact.
  constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  const double power = (x * std::numbers::log2e + kRoundsDoubles) - kRoundsDoubles;
  const double small = (x - power * kLn2High) - power * kLn2Low;
  double series = 1;
#pragma GCC unroll 12
  for (int term = 13; term > 1; --term) series = 1 + series * (small * (1.0 / term));
  return {small * series, power};
}

// For a whole power from -1022 to 1023.
LAMINA_INLINE double TwoToThe(double power) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(power + (kRoundsDoubles + 1023)) << 52);
}

LAMINA_INLINE double ExpOfDouble(double x) {
  const double raised = x < -800 ? -800 : x;
  const auto [rest, power] = SplitExp(raised > 800 ? 800 : raised);
  // In two steps, which reach denormals and infinity.
  const double half = (power / 2 + kRoundsDoubles) - kRoundsDoubles;
  return (1 + rest) * TwoToThe(half) * TwoToThe(power - half);
}

LAMINA_INLINE double TanhOfDouble(double x) {
  const double size = std::abs(x);
  const auto [rest, power] = SplitExp(2 * (size > 20 ? 20 : size));
  const double less_one = rest * TwoToThe(power) + (TwoToThe(power) - 1);
  return std::copysign(less_one / (less_one + 2), x);
}

LAMINA_INLINE double SigmoidOfDouble(double x) {
  const double small = ExpOfDouble(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

LAMINA_SIMD_END
