#include <utility>

#include "kernels/cpu/conv/grouped.h"
#include "kernels/cpu/simd/lanes.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

// Each has kGroupedTurn sums. The other registers hold the weights and an input.
constexpr int kGroupedPixels = kRegisters == 16 ? 2 : 6;

// A few pixels, which need not be neighbours.
struct GroupedTile {
  int pixels = 0;
  int64_t outputs[kGroupedPixels];
  const float* inputs[kMostGroupedTaps][kGroupedPixels];
};

// Lane i takes lane i ^ kBits.
template <int kBits, int... kLane>
LAMINA_INLINE Vec SwapLanes(Vec values, std::integer_sequence<int, kLane...> /*lanes*/) {
  using Lanes = float __attribute__((vector_size(sizeof(Vec))));
  const auto lanes = SameBits<Lanes>(values);
  return SameBits<Vec>(__builtin_shufflevector(lanes, lanes, (kLane ^ kBits) % kLanes...));
}

template <int kBits>
LAMINA_INLINE Vec SwapLanes(Vec values) {
  return SwapLanes<kBits>(values, std::make_integer_sequence<int, kLanes>());
}

// What the inputs c ^ j give to a vector of outputs, for the four j from kFirst on.
template <int kFirst>
LAMINA_INLINE void SumTurn(const GroupedTile& tile, const float* packed, int64_t size, int64_t taps,
                           int64_t output_channel, Vec (&totals)[kGroupedPixels]) {
  const int64_t channel = output_channel ^ (kFirst / kLanes * kLanes);
  const int64_t lane = channel % kPanelColumns;
  const float* weights = packed + ((channel - lane) * size + kFirst * kPanelColumns) * taps + lane;
  Vec sums[kGroupedPixels][kGroupedTurn];
  LAMINA_UNROLL for (auto& pixel : sums) { LAMINA_UNROLL for (Vec& sum : pixel) sum = Zero(); }
  int64_t tap = 0;
  do {
    Vec factors[kGroupedTurn];
    LAMINA_UNROLL for (Vec& factor : factors) {
      factor = Load(std::exchange(weights, weights + kPanelColumns));
    }
    LAMINA_UNROLL for (int pixel = 0; pixel < kGroupedPixels; ++pixel) {
      const Vec input = Load(tile.inputs[tap][pixel] + channel);
      LAMINA_UNROLL for (int j = 0; j < kGroupedTurn; ++j) {
        sums[pixel][j] = MulAdd(input, factors[j], sums[pixel][j]);
      }
    }
  } while (++tap < taps);
  LAMINA_UNROLL for (int pixel = 0; pixel < kGroupedPixels; ++pixel) {
    const Vec(&four)[kGroupedTurn] = sums[pixel];
    totals[pixel] = SwapLanes<kFirst>(four[0] + SwapLanes<1>(four[1]) +
                                      SwapLanes<2>(four[2] + SwapLanes<1>(four[3])));
  }
}

void ComputeGroupedTile(const GroupedTile& tile, const ImageWindow& window,
                        const ImageOperands& given, const Activation& activation) {
  const ImageOperands operands = given;  // A copy, which stores cannot alias.
  const int64_t channels = window.input_channels;
  const int64_t size = channels / window.groups;
  const int64_t taps = window.height.kernel * window.width.kernel;
  const bool clips = activation.kind == ActivationKind::kClip;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vec totals[kGroupedPixels];
    SumTurn<0>(tile, operands.weights, size, taps, channel, totals);
    if (size > kGroupedTurn) {
      Vec more[kGroupedPixels];
      SumTurn<kGroupedTurn>(tile, operands.weights, size, taps, channel, more);
      LAMINA_UNROLL for (int pixel = 0; pixel < kGroupedPixels; ++pixel) totals[pixel] +=
          more[pixel];
    }
    const Vec bias = operands.bias != nullptr ? Load(operands.bias + channel) : Zero();
    LAMINA_UNROLL for (int pixel = 0; pixel < kGroupedPixels; ++pixel) {
      if (pixel >= tile.pixels) break;
      Vec total = totals[pixel] + bias;
      if (operands.residual.data != nullptr) {
        total += Load(operands.residual.at(tile.outputs[pixel]) + channel);
      }
      if (clips) total = Clip(total, Splat(activation.alpha), Splat(activation.beta));
      Store(total, operands.output.at(tile.outputs[pixel]) + channel);
    }
  }
  if (clips || activation.kind == ActivationKind::kNone) return;
  for (int pixel = 0; pixel < tile.pixels; ++pixel) {
    float* results = operands.output.at(tile.outputs[pixel]);
    Activate(activation, results, results, channels);
  }
}

void ConvolveGrouped(const ImageWindow& window, const ImageOperands& operands,
                     const Activation& activation, Span rows, Span columns, const float* zeros) {
  const WindowAxis height = window.height;
  const WindowAxis width = window.width;
  GroupedTile tile;
  for (auto& tap : tile.inputs) std::fill_n(tap, kGroupedPixels, zeros);
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t x = columns.begin; x < columns.end; ++x) {
      auto* tap = tile.inputs;
      for (int64_t down = 0; down < height.kernel; ++down) {
        const int64_t row = height.first_input(y) + down * height.dilation;
        for (int64_t across = 0; across < width.kernel; ++across, ++tap) {
          const int64_t column = width.first_input(x) + across * width.dilation;
          const bool is_inside =
              row >= 0 && row < height.input && column >= 0 && column < width.input;
          (*tap)[tile.pixels] = is_inside ? operands.input.at(row * width.input + column) : zeros;
        }
      }
      tile.outputs[tile.pixels++] = y * width.output + x;
      if (tile.pixels < kGroupedPixels && (x + 1 < columns.end || y + 1 < rows.end)) continue;
      ComputeGroupedTile(tile, window, operands, activation);
      tile.pixels = 0;
    }
  }
}

}  // namespace

const GroupedRoutines kGroupedRoutines = {.convolve = ConvolveGrouped};

LAMINA_SIMD_END
