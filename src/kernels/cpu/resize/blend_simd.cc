#include "kernels/cpu/reduction/fold_inl.h"
#include "kernels/cpu/resize/blend.h"

LAMINA_SIMD_BEGIN
namespace {

// A tap of no weight is outside the window, and must not pass on a NaN or an infinity.
__attribute__((noinline)) Vec BlendWeightedTaps(const float* from, const BlendTap* taps,
                                                int64_t tap_count, int64_t count) {
  Vec sum = Zero();
  for (const BlendTap* tap = taps; tap < taps + tap_count; ++tap) {
    if (tap->weight != 0)
      sum = MulAdd(LoadUpTo(from + tap->offset, count), Splat(tap->weight), sum);
  }
  return sum;
}

LAMINA_INLINE void BlendItems(const float* from, const BlendTap* taps, int64_t tap_count,
                              int64_t items, int64_t length, float* __restrict to, int64_t pitch) {
  for (int64_t item = 0; item < items; ++item, taps += tap_count, to += pitch) {
    if (length == 1) {
      float sum = from[taps[0].offset] * taps[0].weight;
#pragma GCC unroll 4
      for (int64_t tap = 1; tap < tap_count; ++tap)
        sum += from[taps[tap].offset] * taps[tap].weight;
      *to = sum;
      if (std::isnan(sum)) [[unlikely]]
        StoreFirst(BlendWeightedTaps(from, taps, tap_count, 1), to, 1);
      continue;
    }
    ForEachVector(length, [=](int64_t index, int64_t count) LAMINA_INLINE_LAMBDA {
      Vec sum = Zero();
      for (int64_t tap = 0; tap < tap_count; ++tap) {
        sum =
            MulAdd(LoadUpTo(from + taps[tap].offset + index, count), Splat(taps[tap].weight), sum);
      }
      if (AnyLane(IsNan(sum))) [[unlikely]]
        sum = BlendWeightedTaps(from + index, taps, tap_count, count);
      StoreUpTo(sum, to + index, count);
    });
  }
}

void BlendRuns(const float* from, const BlendTap* taps, int64_t tap_count, int64_t items,
               int64_t length, float* to, int64_t pitch) {
  // Linear and bilinear interpolation get loops of their own, in which the number of taps is a
  // constant.
  if (tap_count == 2 && length == 1) return BlendItems(from, taps, 2, items, 1, to, pitch);
  if (tap_count == 4 && length == 1) return BlendItems(from, taps, 4, items, 1, to, pitch);
  if (tap_count == 2) return BlendItems(from, taps, 2, items, length, to, pitch);
  BlendItems(from, taps, tap_count, items, length, to, pitch);
}

void RepeatTwice(const float* from, int64_t count, float* to) {
  for (int64_t index = 0; index < count; index += kLanes) {
    const int64_t left = 2 * (count - index);
    const Vec values = LoadFirst(from + index, count - index);
    StoreFirst(ZipLower(values, values), to + 2 * index, left);
    if (left > kLanes) StoreFirst(ZipUpper(values, values), to + 2 * index + kLanes, left - kLanes);
  }
}

}  // namespace

const BlendRoutines kBlendRoutines = {.blend = BlendRuns, .repeat_twice = RepeatTwice};

LAMINA_SIMD_END
