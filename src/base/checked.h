#pragma once

#include <cstdint>

#include "base/error.h"

namespace lamina {

// A cache line, and the widest vector. Arena buffers, workspace and weights start on multiples.
inline constexpr int64_t kAlignment = 64;

inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) ThrowOverLimit("a size does not fit in 64 bits");
  return sum;
}

inline int64_t CheckedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) ThrowOverLimit("a size does not fit in 64 bits");
  return product;
}

// For a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

inline int64_t RoundUp(int64_t size, int64_t multiple) {
  return CheckedMul(CeilDiv(size, multiple), multiple);
}

}  // namespace lamina
