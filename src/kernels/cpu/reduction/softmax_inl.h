#pragma once

// The steps that Softmax and attention share, for *_simd.cc files.

#include "kernels/cpu/reduction/fold_inl.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN

// e^(x - largest), for x <= largest. Subtracting first keeps a mask of -FLT_MAX finite.
LAMINA_INLINE Vec ExpBelow(Vec x, Vec largest) {
  return Exp2OfNegative((x - largest) * Splat(std::numbers::log2e_v<float>));
}

// The same, for where denormals are kept. An underflow is slow then, so masked lanes avoid theirs.
LAMINA_INLINE Vec ExpBelowOrZero(Vec x, Vec largest) {
  const Mask vanishes = Less(x - largest, Splat(-105));
  return Select(vanishes, Zero(), ExpBelow(Select(vanishes, Zero(), x - largest), Zero()));
}

LAMINA_INLINE float LargestOfRun(const float* values, int64_t length) {
  return FoldRun<QuickMaxFold>(length, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
    return LoadUpTo(values + index, count);
  });
}

// Sets out[i] = e^(in[i] - largest), and returns their sum.
LAMINA_INLINE float ExponentiateRun(const float* in, float* out, int64_t length, float largest) {
  return FoldRun<SumFold>(length, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
    const Vec weight = ExpBelowOrZero(LoadUpTo(in + index, count), Splat(largest));
    StoreUpTo(weight, out + index, count);
    return weight;
  });
}

LAMINA_SIMD_END
