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
  float scale;  // For averages.
};

// Pools kVectors vectors of channels, of which the last has `last_lanes`.
template <bool kMax, int kVectors>
LAMINA_INLINE void PoolChannels(const PoolTaps& taps, int64_t channel, int64_t last_lanes,
                                float* output) {
  const auto load = [last_lanes](const float* from, int vector) {
    return vector + 1 < kVectors ? Load(from + vector * kLanes)
                                 : LoadFirst(from + vector * kLanes, last_lanes);
  };
  Vec pooled[kVectors];
  LAMINA_UNROLL
  for (Vec& value : pooled) value = Splat(kMax ? kEmptyMaximum : 0);
  for (int64_t y = 0; y < taps.rows; ++y) {
    const float* from = taps.first + y * taps.row_step + channel;
    for (int64_t x = 0; x < taps.columns; ++x, from += taps.column_step) {
      LAMINA_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        const Vec value = load(from, vector);
        pooled[vector] = kMax ? MaxSkippingNan(value, pooled[vector]) : pooled[vector] + value;
      }
    }
  }
  LAMINA_UNROLL
  for (int vector = 0; vector < kVectors; ++vector) {
    // A maximum is NaN only if every tap is.
    const Vec result = kMax ? Select(Equal(pooled[vector], Splat(kEmptyMaximum)),
                                     load(taps.first + channel, vector), pooled[vector])
                            : pooled[vector] * Splat(taps.scale);
    StoreFirst(result, output + channel + vector * kLanes,
               vector + 1 < kVectors ? kLanes : last_lanes);
  }
}

template <bool kMax>
LAMINA_INLINE void PoolPixel(const PoolTaps& taps, int64_t channels, float* output) {
  int64_t channel = 0;
  for (; channel + 4 * kLanes <= channels; channel += 4 * kLanes) {
    PoolChannels<kMax, 4>(taps, channel, kLanes, output);
  }
  for (; channel + kLanes < channels; channel += 2 * kLanes) {
    PoolChannels<kMax, 2>(taps, channel, channels - channel - kLanes, output);
  }
  if (channel < channels) PoolChannels<kMax, 1>(taps, channel, channels - channel, output);
}

template <bool kMax>
void PoolBlock(bool counts_padding, const ImageWindow& window, const ImageOperands& operands,
               Span rows, Span columns) {
  const WindowAxis height = window.height;
  const WindowAxis width = window.width;
  const int64_t channels = window.output_channels;
  const Pixels<const float> input = operands.input;
  PoolTaps taps = {.row_step = std::min(height.dilation, height.input) * width.input * input.pitch,
                   .column_step = std::min(width.dilation, width.input) * input.pitch};
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    taps.rows = height.end_tap(y) - height.first_tap(y);
    const int64_t row = height.first_input(y) + height.first_tap(y) * height.dilation;
    const auto counted_rows = static_cast<float>(counts_padding ? height.padded_taps(y) : taps.rows);
    for (int64_t x = columns.begin; x < columns.end; ++x) {
      float* output = operands.output.at(y * width.output + x);
      const int64_t first_tap = width.first_tap(x);
      taps.columns = width.end_tap(x) - first_tap;
      if (taps.rows == 0 || taps.columns == 0) {
        std::fill_n(output, channels, kMax ? kEmptyMaximum : 0);
        continue;
      }
      taps.first = input.at(row * width.input + width.first_input(x) + first_tap * width.dilation);
      if (!kMax) taps.scale = 1 / (counted_rows * (counts_padding ? width.padded_taps(x) : taps.columns));
      PoolPixel<kMax>(taps, channels, output);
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
