#pragma once

#include "lamina/tensor.h"

// What rewrites need to know about the numbers in a constant.
namespace lamina {

// Flushing a denormal changes a number at least this large by less than its rounding.
inline constexpr double kTiny = 0x1p-100;

// A factor or a shift may move across a sum only if it is within this much of 1. That bounds how
// near to overflow or underflow a sum must be for the move to show.
inline constexpr double kModerate = 0x1p16;
bool IsModerate(double factor);

struct Magnitudes {
  double smallest = 0;
  double largest = 0;  // Infinite if there is a NaN.
  bool has_denormal = false;
  bool has_tiny = false;  // Other than zero.
};
Magnitudes MagnitudesOf(const Tensor& tensor);

// Whether all are small integers times one power of two, so that their sums can be exact.
bool HoldsSmallIntegers(const Tensor& tensor);
// Whether all are moderate multiples of 1/256, which add to small integers exactly in any order.
bool HoldsCoarseNumbers(const Tensor& tensor);
bool HoldsPowersOfTwo(const Tensor& tensor);
bool HasBothSigns(const Tensor& tensor);

}  // namespace lamina
