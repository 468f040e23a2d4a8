#pragma once

#include "graph/constant.h"

// What rewrites need to know about the numbers in a constant.
namespace lamina {

// Flushing a denormal changes a number at least this large by less than its rounding.
inline constexpr double kTiny = 0x1p-100;

// A factor or a shift may move across a sum only if it is within this much of 1. That bounds how
// near to overflow or underflow a sum must be for the move to show.
inline constexpr double kModerate = 0x1p16;
bool IsModerate(double factor);

// Takes either kind of constant, and leaves one that is deferred so.
struct ConstantRef {
  ConstantRef(const Tensor& tensor) { elements = tensor; }  // NOLINT(google-explicit-constructor)
  // NOLINTNEXTLINE(google-explicit-constructor)
  ConstantRef(Constant constant) : elements(std::move(constant)) {}

  Constant elements;
};

struct Magnitudes {
  double smallest = 0;
  double largest = 0;  // Infinite if there is a NaN.
  bool has_denormal = false;
  bool has_tiny = false;  // Other than zero.
};
Magnitudes MagnitudesOf(const ConstantRef& constant);

// Whether all are small integers times one power of two, so that their sums can be exact.
bool HoldsSmallIntegers(const ConstantRef& constant);
// Whether all are moderate multiples of 1/256, which add to small integers exactly in any order.
bool HoldsCoarseNumbers(const ConstantRef& constant);
bool HoldsPowersOfTwo(const ConstantRef& constant);
bool HasBothSigns(const ConstantRef& constant);

}  // namespace lamina
