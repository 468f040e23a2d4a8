#include <array>
#include <utility>

#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

// Eight sums hide the latency of two multiply-add units, and leave registers for a kernel row.
constexpr int kMaxTilePixels = 8;

// Where masks are free, the last channels need no code of their own.
constexpr bool kMasksEveryVector = kLanes == 16;

// A few neighbouring pixels of one output row.
struct DepthwiseTile {
  const float* input;  // At the first kernel row that is inside the image, and at its column 0.
  int64_t input_pitch;
  int64_t kernel_row_pitch;
  int64_t kernel_rows;
  int64_t first_column;  // Of the first window. It may lie in the padding.
  const WindowAxis* width;

  const float* weights;  // At the same kernel row.
  int64_t taps;
  const float* bias;
  const float* input_scale;
  Pixels<const float> residual;
  Pixels<float> output;
  bool clips;
  float low;
  float high;

  const float* WeightsOf(int64_t channel) const {
    const int64_t lane = channel & (kPanelColumns - 1);
    return weights + (channel - lane) * taps + lane;
  }
};

template <bool kMasked>
LAMINA_INLINE Vec LoadChannels(const float* from, int64_t lanes) {
  return kMasked ? LoadFirst(from, lanes) : Load(from);
}

template <bool kMasked, int kPixels>
LAMINA_INLINE void FinishPixels(const DepthwiseTile& tile, int64_t channel, int64_t lanes,
                                Vec (&sums)[kPixels], int pixels = kPixels) {
  if (tile.residual.data != nullptr) {
    LAMINA_UNROLL
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      if (pixel < pixels)
        sums[pixel] += LoadChannels<kMasked>(tile.residual.at(pixel) + channel, lanes);
    }
  }
  if (tile.clips) {
    LAMINA_UNROLL
    for (Vec& sum : sums) sum = Clip(sum, Splat(tile.low), Splat(tile.high));
  }
  float* output = tile.output.data + channel;
  const int64_t pitch = tile.output.pitch;
  LAMINA_UNROLL
  for (int pixel = 0; pixel < kPixels; ++pixel, output += pitch) {
    if (pixel < pixels) StoreFirst(sums[pixel], output, kMasked ? lanes : kLanes);
  }
}

// Loads each input once per kernel row, and feeds it to every window that covers it. Only the
// outermost kTaps - 1 columns on each side may be padding.
template <int kTaps, int kStride, int kPixels>
void SlideWindows(const DepthwiseTile& tile, int64_t channels) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  const int64_t begin = -tile.first_column;
  const int64_t end = tile.width->input - tile.first_column;
  const int64_t pitch = tile.input_pitch;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t lanes = channels - channel;
    const Vec bias =
        tile.bias != nullptr ? LoadChannels<kMasksEveryVector>(tile.bias + channel, lanes) : Zero();
    Vec sums[kPixels];
    LAMINA_UNROLL
    for (Vec& sum : sums) sum = bias;

    const float* row_weights = tile.WeightsOf(channel);
    const float* row = tile.input + tile.first_column * pitch + channel;
    for (int64_t rows = tile.kernel_rows; rows > 0; --rows) {
      Vec weights[kTaps];
      LAMINA_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) weights[tap] = Load(row_weights + tap * kPanelColumns);
      const float* from = row;
      LAMINA_UNROLL
      for (int column = 0; column < kColumns; ++column, from += pitch) {
        if (column < kTaps - 1 && column < begin) continue;
        if (column > kColumns - kTaps && column >= end) continue;
        const Vec value = LoadChannels<kMasksEveryVector>(from, lanes);
        LAMINA_UNROLL
        for (int pixel = 0; pixel < kPixels; ++pixel) {
          const int tap = column - pixel * kStride;
          if (tap >= 0 && tap < kTaps) sums[pixel] = MulAdd(value, weights[tap], sums[pixel]);
        }
      }
      row += tile.kernel_row_pitch;
      row_weights += kTaps * kPanelColumns;
    }
    FinishPixels<kMasksEveryVector>(tile, channel, lanes, sums);
  }
}

// For any window, and for the channels that do not fill a vector.
void SumEachWindow(const DepthwiseTile& tile, int pixels, Span channels) {
  const WindowAxis width = *tile.width;
  for (int64_t channel = channels.begin; channel < channels.end; channel += kLanes) {
    const int64_t lanes = channels.end - channel;
    const Vec scale =
        tile.input_scale != nullptr ? LoadFirst(tile.input_scale + channel, lanes) : Splat(1);
    const Vec bias = tile.bias != nullptr ? LoadFirst(tile.bias + channel, lanes) : Zero();
    Vec sums[kMaxTilePixels];
    LAMINA_UNROLL
    for (Vec& sum : sums) sum = bias;

    const float* weights = tile.WeightsOf(channel);
    for (int64_t y = 0; y < tile.kernel_rows; ++y) {
      const float* row = tile.input + y * tile.kernel_row_pitch + channel;
      for (int64_t x = 0; x < width.kernel; ++x, weights += kPanelColumns) {
        const Vec weight = Load(weights) * scale;
        int64_t column = tile.first_column + x * width.dilation;
        if (column >= 0 && column + (kMaxTilePixels - 1) * width.stride < width.input) {
          const float* from = row + column * tile.input_pitch;
          LAMINA_UNROLL
          for (Vec& sum : sums) {
            sum = MulAdd(LoadFirst(from, lanes), weight, sum);
            from += width.stride * tile.input_pitch;
          }
          continue;
        }
        LAMINA_UNROLL
        for (int pixel = 0; pixel < kMaxTilePixels; ++pixel, column += width.stride) {
          if (pixel >= pixels || column < 0 || column >= width.input) continue;
          sums[pixel] =
              MulAdd(LoadFirst(row + column * tile.input_pitch, lanes), weight, sums[pixel]);
        }
      }
    }
    FinishPixels<true>(tile, channel, lanes, sums, pixels);
  }
}

// Indexed by pixels - 1.
using SlidingTiles = std::array<void (*)(const DepthwiseTile&, int64_t channels), kMaxTilePixels>;

template <int kTaps, int kStride, int... kIndex>
constexpr SlidingTiles MakeSlidingTiles(std::integer_sequence<int, kIndex...>) {
  return {SlideWindows<kTaps, kStride, kIndex + 1>...};
}

template <int kTaps, int kStride>
constexpr SlidingTiles kSlidingTiles =
    MakeSlidingTiles<kTaps, kStride>(std::make_integer_sequence<int, kMaxTilePixels>());

// Null for the rarer windows.
const SlidingTiles* FindSlidingTiles(const WindowAxis& width) {
  const bool every_window_meets_input = width.pad_begin < width.extent() &&
                                        width.first_input(width.output - 1) < width.input &&
                                        width.dilation <= width.input;
  if (width.stride > (width.dilation == 1 ? 2 : 1) || !every_window_meets_input) return nullptr;
  if (width.kernel == 3) return width.stride == 1 ? &kSlidingTiles<3, 1> : &kSlidingTiles<3, 2>;
  if (width.kernel == 5) return width.stride == 1 ? &kSlidingTiles<5, 1> : &kSlidingTiles<5, 2>;
  return width.kernel == 7 && width.stride == 1 ? &kSlidingTiles<7, 1> : nullptr;
}

// Every `spacing`-th output of a row. With a dilation of that much, they read every `spacing`-th
// input, and so are an ordinary convolution of those.
struct ColumnPhase {
  ColumnPhase(const WindowAxis& whole, Span columns, int64_t spacing)
      : spacing(spacing), first_output(columns.begin), width(whole) {
    const int64_t start = whole.first_input(first_output);
    first_input = (start % spacing + spacing) % spacing;
    width.input = CeilDiv(whole.input - first_input, spacing);
    width.output = CeilDiv(columns.size(), spacing);
    width.dilation /= spacing;
    width.pad_begin = (first_input - start) / spacing;
  }

  int64_t spacing;
  int64_t first_output;
  int64_t first_input;
  WindowAxis width;  // Counted in those inputs and outputs alone.
};

void ConvolvePhase(const ImageWindow& window, const ImageOperands& operands,
                   const Activation& activation, Span rows, const ColumnPhase& phase,
                   const SlidingTiles* sliding) {
  const WindowAxis& height = window.height;
  const WindowAxis& width = window.width;
  const int64_t channels = window.groups;
  const int64_t slid_channels =
      sliding == nullptr ? 0 : channels - (kMasksEveryVector ? 0 : channels % kLanes);
  const int64_t tiles = CeilDiv(phase.width.output, kMaxTilePixels);
  const int64_t tile_pixels = phase.width.output / tiles;
  const int64_t wider_tiles = phase.width.output % tiles;

  DepthwiseTile tile = {.input_pitch = operands.input.pitch * phase.spacing,
                        .width = &phase.width,
                        .taps = height.kernel * width.kernel,
                        .bias = operands.bias,
                        .input_scale = operands.input_scale,
                        .residual = {nullptr, operands.residual.pitch * phase.spacing},
                        .output = {nullptr, operands.output.pitch * phase.spacing},
                        .clips = activation.kind == ActivationKind::kClip,
                        .low = activation.alpha,
                        .high = activation.beta};
  const bool activates = !tile.clips && activation.kind != ActivationKind::kNone;
  tile.kernel_row_pitch =
      std::min(height.dilation, height.input) * width.input * operands.input.pitch;
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    const int64_t first_tap = height.first_tap(y);
    tile.kernel_rows = height.end_tap(y) - first_tap;
    const int64_t input_row =
        tile.kernel_rows > 0 ? height.first_input(y) + first_tap * height.dilation : 0;
    tile.input = operands.input.at(input_row * width.input + phase.first_input);
    tile.weights = operands.weights + first_tap * width.kernel * kPanelColumns;
    for (int64_t index = 0, x = 0; index < tiles; ++index) {
      const auto pixels = static_cast<int>(tile_pixels + (index < wider_tiles ? 1 : 0));
      const int64_t pixel = y * width.output + phase.first_output + x * phase.spacing;
      tile.first_column = phase.width.first_input(x);
      tile.output.data = operands.output.at(pixel);
      tile.residual.data = operands.residual.at_or_null(pixel);
      if (slid_channels > 0) (*sliding)[pixels - 1](tile, slid_channels);
      if (slid_channels < channels) SumEachWindow(tile, pixels, {slid_channels, channels});
      if (activates) {
        Activate(activation, tile.output.data, tile.output.data, channels, pixels,
                 tile.output.pitch);
      }
      x += pixels;
    }
  }
}

void ConvolveDepthwise(const ImageWindow& window, const ImageOperands& operands,
                       const Activation& activation, Span rows, Span columns) {
  const WindowAxis& width = window.width;
  const SlidingTiles* sliding = operands.input_scale == nullptr ? FindSlidingTiles(width) : nullptr;
  const int64_t spacing = sliding != nullptr ? width.dilation : 1;
  for (int64_t first = 0; first < std::min(spacing, columns.size()); ++first) {
    const ColumnPhase phase(width, {columns.begin + first, columns.end}, spacing);
    ConvolvePhase(window, operands, activation, rows, phase, sliding);
  }
}

}  // namespace

const DepthwiseRoutines kDepthwiseRoutines = {.convolve = ConvolveDepthwise};

LAMINA_SIMD_END
