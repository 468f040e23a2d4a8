#pragma once

// Vectors of float32, for *_simd.cc files only (see dispatch.h). Every instruction set offers:
//
//   kLanes, kRegisters        Floats per vector (16, 8 or 4), and vector registers (32 or 16).
//   Vec, Mask                 Two Vecs combine with + - * / and their assigning forms.
//   Zero(), Splat(x)
//   Load(p), Store(v, p)      No alignment is needed.
//   LoadFirst(p, n)           The first n >= 0 lanes, or all if n >= kLanes; the rest read 0.
//   StoreFirst(v, p, n)       Neither touches a byte past the n-th float.
//   MulAdd(a, b, c)           a * b + c
//   NegMulAdd(a, b, c)        c - a * b
//   Min(a, b), Max(a, b)      A NaN in b is returned. A NaN in a may or may not be.
//   Abs, Neg, Sqrt, Floor, Ceil, Round (ties to even), CopySign(magnitude, sign)
//   Less, LessEqual, Equal, IsNan, FirstLanes(n)   These give a Mask.
//   Select(mask, yes, no), AnyLane(mask)
//   SumOfLanes, MaxOfLanes, MinOfLanes             These give a float. The last two may drop a NaN.
//   Ldexp(x, n)               x * 2^n for whole n in [-126, 127]. With n = 128 or -127 the result
//                             may be infinity or zero instead.
//   SplatPair(p), SplatWithZeros(x)                p[0] p[1] p[0] p[1] ..., and x 0 x 0 ...
//   ZipLower(a, b), ZipUpper(a, b)                 a[i] b[i] a[i+1] b[i+1] ..., from either half.
//   SumPairs(a, b)            The sums of neighbouring lanes: those of a, then those of b.
//   StoreInterleaved(a, b, c, p)                   Stores a[0] b[0] c[0] a[1] ...
//   Transpose(rows)           Of a square array of kLanes vectors, in place.
//
// Outside the portable build, `hn` names Highway's operations, for other lane types.

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"

#define LAMINA_INLINE inline __attribute__((always_inline))
// For the lambdas given to these loops, which are only fast once `count` is a constant.
#define LAMINA_INLINE_LAMBDA __attribute__((always_inline))

#if defined(LAMINA_SIMD_PORTABLE)
#include "kernels/cpu/simd/vec_portable.h"
#else
#include "kernels/cpu/simd/vec_highway.h"
#endif

// For loops with a constant count over arrays of vectors, which must become registers. Builds that
// cannot keep them there anyway are spared the compile time.
#if defined(LAMINA_SIMD_PORTABLE) || defined(LAMINA_SANITIZED)
#define LAMINA_UNROLL
#elif defined(__clang__)
#define LAMINA_UNROLL _Pragma("unroll")
#else
#define LAMINA_UNROLL _Pragma("GCC unroll 64")
#endif

LAMINA_SIMD_BEGIN

// NaN passes through.
LAMINA_INLINE Vec Clip(Vec x, Vec low, Vec high) { return Min(high, Max(low, x)); }

// Returns a NaN in either operand.
LAMINA_INLINE Vec MaxKeepingNan(Vec a, Vec b) { return Select(IsNan(a), a, Max(a, b)); }
LAMINA_INLINE Vec MinKeepingNan(Vec a, Vec b) { return Select(IsNan(a), a, Min(a, b)); }

// Returns `best`, which must not be NaN, where `x` is NaN.
LAMINA_INLINE Vec MaxSkippingNan(Vec x, Vec best) {
#if defined(LAMINA_SIMD_NEON)
  return vmaxnmq_f32(x, best);
#else
  return Max(x, best);
#endif
}

// Asks for a cache line that will be read soon. The address need not be valid.
LAMINA_INLINE void PrefetchToL1(const void* address) { __builtin_prefetch(address, 0, 3); }
LAMINA_INLINE void PrefetchToL2(const void* address) { __builtin_prefetch(address, 0, 2); }

// out[i] = function(in[i]) for i in [0, count). The two may be the same array.
template <typename Function>
LAMINA_INLINE void MapFloats(const float* in, float* out, int64_t count, const Function& function) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(function(Load(in + i)), out + i);
  if (i < count) StoreFirst(function(LoadFirst(in + i, count - i)), out + i, count - i);
}

LAMINA_SIMD_END
