#include "kernels/cpu/attention/routines.h"
#include "kernels/cpu/reduction/fold_inl.h"

LAMINA_SIMD_BEGIN
namespace {

void RotateHalvesOfHeads(const RotatedHeads& token) {
  ForEachVector(token.pairs, [&](int64_t pair, int64_t count) LAMINA_INLINE_LAMBDA {
    const Vec first_cosine = LoadUpTo(token.cosines + pair, count);
    const Vec first_sine = LoadUpTo(token.sines + pair, count);
    const Vec second_cosine = LoadUpTo(token.cosines + token.second_angles + pair, count);
    const Vec second_sine = LoadUpTo(token.sines + token.second_angles + pair, count);
    for (int64_t head = 0; head < token.heads; ++head) {
      const int64_t at = head * token.head_stride + pair;
      const Vec first = LoadUpTo(token.in + at, count);
      const Vec second = LoadUpTo(token.in + at + token.pairs, count);
      StoreUpTo(NegMulAdd(second, first_sine, first * first_cosine), token.out + at, count);
      StoreUpTo(MulAdd(first, second_sine, second * second_cosine), token.out + at + token.pairs,
                count);
    }
  });
}

LAMINA_INLINE void ZipInPlace(Vec& a, Vec& b) {
  const Vec lower = ZipLower(a, b);
  b = ZipUpper(a, b);
  a = lower;
}

// Zipping rotates the bits of each lane's index by one, so one zip short of a full turn undoes it.
LAMINA_INLINE void UnzipInPlace(Vec& a, Vec& b) {
  for (int lanes = kLanes; lanes > 1; lanes /= 2) ZipInPlace(a, b);
}

void RotateNeighboursOfHeads(const RotatedHeads& token) {
  ForEachVector(token.pairs, [&](int64_t pair, int64_t count) LAMINA_INLINE_LAMBDA {
    const Vec cosine = LoadUpTo(token.cosines + pair, count);
    const Vec sine = LoadUpTo(token.sines + pair, count);
    const int64_t rest = 2 * count - kLanes;
    for (int64_t head = 0; head < token.heads; ++head) {
      const int64_t at = head * token.head_stride + 2 * pair;
      Vec first = LoadUpTo(token.in + at, 2 * count);
      Vec second = rest > 0 ? LoadUpTo(token.in + at + kLanes, rest) : Zero();
      UnzipInPlace(first, second);
      Vec lower = NegMulAdd(second, sine, first * cosine);
      Vec upper = MulAdd(first, sine, second * cosine);
      ZipInPlace(lower, upper);
      StoreUpTo(lower, token.out + at, 2 * count);
      if (rest > 0) StoreUpTo(upper, token.out + at + kLanes, rest);
    }
  });
}

}  // namespace

const RotaryRoutines kRotaryRoutines = {.rotate_halves = RotateHalvesOfHeads,
                                        .rotate_neighbours = RotateNeighboursOfHeads};

LAMINA_SIMD_END
