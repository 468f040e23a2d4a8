#pragma once

// Folding runs of floats into one, for *_simd.cc files.

#include <cmath>

#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN

struct SumFold {
  static constexpr float kIdentity = 0;
  static LAMINA_INLINE Vec Take(Vec total, Vec x) { return total + x; }
  static LAMINA_INLINE Vec Merge(Vec a, Vec b) { return a + b; }
  static LAMINA_INLINE float OfLanes(Vec total) { return SumOfLanes(total); }
};

struct SumOfSquaresFold : SumFold {
  static LAMINA_INLINE Vec Take(Vec total, Vec x) { return MulAdd(x, x, total); }
};

// For callers to whom a NaN comes back by another way.
struct QuickMaxFold {
  static constexpr float kIdentity = -INFINITY;
  static LAMINA_INLINE Vec Take(Vec total, Vec x) { return Max(total, x); }
  static LAMINA_INLINE Vec Merge(Vec a, Vec b) { return Max(a, b); }
  static LAMINA_INLINE float OfLanes(Vec total) { return MaxOfLanes(total); }
};

// Folds a run of `length` values. read(index, count) gives the vector that starts at `index`, of
// which only the first `count` lanes exist; it is called once for each.
template <typename Fold, typename Read>
LAMINA_INLINE float FoldRun(int64_t length, const Read& read) {
  const Vec identity = Splat(Fold::kIdentity);
  // Four totals hide the latency of each step, and lessen rounding error.
  Vec totals[4] = {identity, identity, identity, identity};
  int64_t index = 0;
  for (; index + 4 * kLanes <= length; index += 4 * kLanes) {
    LAMINA_UNROLL
    for (int part = 0; part < 4; ++part) {
      totals[part] = Fold::Take(totals[part], read(index + part * kLanes, kLanes));
    }
  }
  for (; index + kLanes <= length; index += kLanes) {
    totals[0] = Fold::Take(totals[0], read(index, kLanes));
  }
  if (const int64_t rest = length - index; rest > 0) {
    totals[1] = Fold::Take(totals[1], Select(FirstLanes(rest), read(index, rest), identity));
  }
  return Fold::OfLanes(
      Fold::Merge(Fold::Merge(totals[0], totals[1]), Fold::Merge(totals[2], totals[3])));
}

// Calls body(index, count) for each vector of a run. Where `count` is the constant kLanes, the next
// two functions become plain loads and stores.
template <typename Body>
LAMINA_INLINE void ForEachVector(int64_t length, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= length; index += kLanes) body(index, kLanes);
  if (index < length) body(index, length - index);
}

LAMINA_INLINE Vec LoadUpTo(const float* from, int64_t count) {
  return count >= kLanes ? Load(from) : LoadFirst(from, count);
}

LAMINA_INLINE void StoreUpTo(Vec v, float* to, int64_t count) {
  count >= kLanes ? Store(v, to) : StoreFirst(v, to, count);
}

LAMINA_SIMD_END
