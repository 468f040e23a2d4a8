#include <limits>

#include "kernels/cpu/pooling/pool.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN
namespace {

constexpr float kEmptyMaximum = -std::numeric_limits<float>::infinity();

// The taps of one window that are inside the image.
struct PoolTaps {
  const float* first;
  int64_t rows;
  int64_t columns;
  int64_t row_step;
  int64_t column_step;
  float divisor;  // For averages. Its reciprocal would not make 1 out of a window of ones.
};

// Pools kVectors vectors of channels, of which the last has `last_lanes`. The taps are a square
// of kSide, unless that is 0.
template <bool kMax, int kSide, int kVectors>
LAMINA_INLINE void PoolChannels(const PoolTaps& taps, int64_t channel, int64_t last_lanes,
                                float* output) {
  const auto load = [last_lanes](const float* from, int vector) {
    return vector + 1 < kVectors ? Load(from + vector * kLanes)
                                 : LoadFirst(from + vector * kLanes, last_lanes);
  };
  Vec pooled[kVectors];
  LAMINA_UNROLL
  for (Vec& value : pooled) value = Splat(kMax ? kEmptyMaximum : 0);
  const auto take = [&](int64_t y, int64_t x) {
    const float* from = taps.first + y * taps.row_step + x * taps.column_step + channel;
    LAMINA_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) {
      const Vec value = load(from, vector);
      pooled[vector] = kMax ? MaxSkippingNan(value, pooled[vector]) : pooled[vector] + value;
    }
  };
  if constexpr (kSide > 0) {
    LAMINA_UNROLL
    for (int tap = 0; tap < kSide * kSide; ++tap) take(tap / kSide, tap % kSide);
  } else {
    for (int64_t y = 0; y < taps.rows; ++y) {
      for (int64_t x = 0; x < taps.columns; ++x) take(y, x);
    }
  }
  LAMINA_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    // A maximum is NaN only if every tap is.
    const Vec result = kMax ? Select(Equal(pooled[vector], Splat(kEmptyMaximum)),
                                     load(taps.first + channel, vector), pooled[vector])
                            : pooled[vector] / Splat(taps.divisor);
    StoreFirst(result, output + channel + vector * kLanes,
               vector + 1 < kVectors ? kLanes : last_lanes);
  }
}

// Pools `count` neighbouring windows of one shape, which start `window_step` floats apart.
template <bool kMax, int kSide>
void PoolRun(PoolTaps taps, int64_t window_step, int64_t count, int64_t channels,
             Pixels<float> output) {
  for (int64_t pixel = 0; pixel < count; ++pixel, taps.first += window_step) {
    float* to = output.at(pixel);
    int64_t channel = 0;
    for (; channel + 4 * kLanes <= channels; channel += 4 * kLanes) {
      PoolChannels<kMax, kSide, 4>(taps, channel, kLanes, to);
    }
    for (; channel < channels; channel += kLanes) {
      PoolChannels<kMax, kSide, 1>(taps, channel, channels - channel, to);
    }
  }
}

template <bool kMax>
auto ChoosePoolRun(const PoolTaps& taps) {
  if (taps.rows == 2 && taps.columns == 2) return PoolRun<kMax, 2>;
  return taps.rows == 3 && taps.columns == 3 ? PoolRun<kMax, 3> : PoolRun<kMax, 0>;
}

template <bool kMax>
void PoolBlock(bool counts_padding, const ImageWindow& window, const ImageOperands& operands,
               Span rows, Span columns) {
  const WindowAxis& height = window.height;
  const WindowAxis& width = window.width;
  const int64_t channels = window.output_channels;
  const Pixels<const float> input = operands.input;
  const Span whole_windows = StepsInside(width.first_input(0), width.stride, columns.end,
                                         std::max<int64_t>(width.input - width.extent() + 1, 0));
  const int64_t window_step = std::min(width.stride, width.input) * input.pitch;
  PoolTaps taps = {.row_step = std::min(height.dilation, height.input) * width.input * input.pitch,
                   .column_step = std::min(width.dilation, width.input) * input.pitch};
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    taps.rows = height.end_tap(y) - height.first_tap(y);
    const int64_t row = height.first_input(y) + height.first_tap(y) * height.dilation;
    const auto counted_rows =
        static_cast<float>(counts_padding ? height.padded_taps(y) : taps.rows);
    for (int64_t x = columns.begin, count = 0; x < columns.end; x += count) {
      const Pixels<float> output = {operands.output.at(y * width.output + x),
                                    operands.output.pitch};
      taps.columns = width.end_tap(x) - width.first_tap(x);
      count = 1;
      if (taps.rows == 0 || taps.columns == 0) {
        std::fill_n(output.data, channels, kMax ? kEmptyMaximum : 0);
        continue;
      }
      if (x >= whole_windows.begin && x < whole_windows.end) count = whole_windows.end - x;
      taps.first =
          input.at(row * width.input + width.first_input(x) + width.first_tap(x) * width.dilation);
      taps.divisor = counted_rows * (counts_padding ? width.padded_taps(x) : taps.columns);
      ChoosePoolRun<kMax>(taps)(taps, window_step, count, channels, output);
    }
  }
}

void PoolImage(PoolKind kind, const ImageWindow& window, const ImageOperands& operands, Span rows,
               Span columns) {
  if (kind == PoolKind::kMax) return PoolBlock<true>(false, window, operands, rows, columns);
  PoolBlock<false>(kind == PoolKind::kAverageWithPadding, window, operands, rows, columns);
}

}  // namespace

const PoolRoutines kPoolRoutines = {.pool = PoolImage};

LAMINA_SIMD_END
