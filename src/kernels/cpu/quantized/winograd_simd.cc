#include <array>

#include "kernels/cpu/quantized/winograd.h"
#include "kernels/cpu/simd/dot_units.h"
#include "kernels/cpu/simd/vec_math.h"

#if defined(LAMINA_SIMD_AVX2)

LAMINA_SIMD_BEGIN
namespace {

using Words = int16_t __attribute__((vector_size(kByteLanes)));
using TileScratch = ByteWinogradScratch;

constexpr int kWordLanes = kByteLanes / sizeof(int16_t);
constexpr int kLineInputs = 4;
constexpr int kLineWords = kLineInputs * kDotPanelColumns;
constexpr int kMostWordRows = 6;
static_assert(kWordLanes == kByteWinogradInputGrain);

// The transforms along one axis. The two middle weights are twice the textbook's, so that they are
// whole, and the result is halved instead.

LAMINA_INLINE std::array<Words, 4> SpreadInputs(Words a, Words b, Words c, Words d) {
  return {a - c, b + c, c - b, d - b};
}

LAMINA_INLINE std::array<Words, 4> SpreadWeights(Words a, Words b, Words c) {
  return {a, a + c + b, a + c - b, c};
}

// Single sums may have wrapped around, but no value that is halved has.
LAMINA_INLINE std::array<WrappingInts, 2> GatherSums(WrappingInts a, WrappingInts b, WrappingInts c,
                                                     WrappingInts d) {
  const auto half = [](WrappingInts twice) {
    return SameBits<WrappingInts>(SameBits<Ints>(twice) >> 1);
  };
  return {a + half(b + c), d + half(b - c)};
}

// Weights are cheapest to widen as the even bytes of a line and then the odd ones, so each four
// inputs are put in that order too.
LAMINA_INLINE Words LoadInputSteps(const uint8_t* from, __m128i flip, Words zero_point) {
  const __m128i order = _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
  const __m128i bytes = _mm_shuffle_epi8(LoadAll<__m128i>(from) ^ flip, order);
  return SameBits<Words>(_mm256_cvtepu8_epi16(bytes)) - zero_point;
}

template <bool kOdd>
LAMINA_INLINE Words EveryOtherByte(__m256i bytes) {
  return SameBits<Words>(_mm256_srai_epi16(kOdd ? bytes : _mm256_slli_epi16(bytes, 8), 8));
}

// Null in the padding, and for inputs that only unwanted outputs need, since those may not exist.
std::array<const uint8_t*, TileScratch::kPositions> FindPatch(const ByteWinogradTask& task,
                                                              const ByteWinogradTile& tile) {
  const WindowAxis& height = task.window->height;
  const WindowAxis& width = task.window->width;
  std::array<const uint8_t*, TileScratch::kPositions> pixels{};
  for (int row = 0; row < tile.rows + 2; ++row) {
    const int64_t y = height.first_input(tile.y) + row;
    if (y < 0 || y >= height.input) continue;
    for (int column = 0; column < tile.columns + 2; ++column) {
      const int64_t x = width.first_input(tile.x) + column;
      if (x < 0 || x >= width.input) continue;
      const int64_t pixel = (tile.image * height.input + y) * width.input + x;
      pixels[4 * row + column] = task.input + pixel * task.input_pitch;
    }
  }
  return pixels;
}

void TransformBytePatch(const ByteWinogradTask& task, int64_t tile) {
  const auto pixels = FindPatch(task, task.tiles[tile]);
  const __m128i flip = _mm_set1_epi8(static_cast<char>(task.finish->input.flip));
  const Words zero_point = Words{} + static_cast<int16_t>(task.finish->input.zero_point);
  const int64_t pitch = task.scratch.patch_pitch();
  const int64_t inputs = task.window->input_channels;
  int16_t* const patch = task.scratch.patches + tile * TileScratch::kSliceInputs;
  for (int64_t input = 0; input < inputs; input += kWordLanes) {
    std::array<Words, 4> rows[4];
    LAMINA_UNROLL for (int y = 0; y < 4; ++y) {
      Words steps[4];
      LAMINA_UNROLL for (int x = 0; x < 4; ++x) {
        const uint8_t* pixel = pixels[4 * y + x];
        steps[x] = pixel != nullptr ? LoadInputSteps(pixel + input, flip, zero_point) : Words{};
      }
      rows[y] = SpreadInputs(steps[0], steps[1], steps[2], steps[3]);
    }
    int16_t* to = patch + input / TileScratch::kSliceInputs * TileScratch::kPositions * pitch +
                  input % TileScratch::kSliceInputs;
    LAMINA_UNROLL for (int x = 0; x < 4; ++x) {
      const auto column = SpreadInputs(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
      LAMINA_UNROLL for (int y = 0; y < 4; ++y) StoreAll(column[y], to + (4 * y + x) * pitch);
    }
  }
}

// Two inputs of eight outputs.
template <bool kOdd, bool kZeroPoints>
LAMINA_INLINE void TransformWeightPairs(const int8_t* from, int64_t tap_bytes, Words zero_points,
                                        int16_t* to) {
  std::array<Words, 4> rows[3];
  LAMINA_UNROLL for (int y = 0; y < 3; ++y) {
    Words taps[3];
    LAMINA_UNROLL for (int x = 0; x < 3; ++x) {
      taps[x] = EveryOtherByte<kOdd>(LoadAll<__m256i>(from + (3 * y + x) * tap_bytes));
      if constexpr (kZeroPoints) taps[x] -= zero_points;
    }
    rows[y] = SpreadWeights(taps[0], taps[1], taps[2]);
  }
  LAMINA_UNROLL for (int x = 0; x < 4; ++x) {
    const auto column = SpreadWeights(rows[0][x], rows[1][x], rows[2][x]);
    LAMINA_UNROLL for (int y = 0; y < 4; ++y) {
      StoreAll(column[y], to + (4 * y + x) * TileScratch::kWeightPitch);
    }
  }
}

// Each output's zero point, in both words of its lane.
LAMINA_INLINE Words WeightZeroPoints(const ByteWinogradTask& task, int64_t channel) {
  const int64_t count = task.channels.end - channel;
  if (count <= 0) return Words{};
  const auto points =
      SameBits<WrappingInts>(LoadSignedBytes(task.finish->weight_zero_points + channel, count));
  return SameBits<Words>((points & 0xFFFF) | (points << 16));
}

template <bool kZeroPoints>
void TransformByteWeights(const ByteWinogradTask& task, int64_t channel, Span inputs) {
  const int64_t tap_bytes = task.window->input_channels * kDotPanelColumns;
  const int8_t* panel = task.panels + channel / kDotPanelColumns * task.panel_bytes;
  for (int half = 0; half < 2; ++half) {
    const Words zero_points =
        kZeroPoints ? WeightZeroPoints(task, channel + half * kIntLanes) : Words{};
    const int8_t* from =
        panel + kDotLineBytes + inputs.begin * kDotPanelColumns + half * kByteLanes;
    int16_t* to = task.scratch.weights + half * kWordLanes;
    for (int64_t input = inputs.begin; input < inputs.end; input += kLineInputs) {
      TransformWeightPairs<false, kZeroPoints>(from, tap_bytes, zero_points, to);
      TransformWeightPairs<true, kZeroPoints>(from, tap_bytes, zero_points, to + kLineWords / 2);
      from += kDotLineBytes;
      to += kLineWords;
    }
  }
}

// One position's part of a slice, whose tiles are multiplied from the first on.
struct WordCursor {
  const int16_t* patches;
  const int16_t* weights;
  int32_t* products;
  int64_t inputs;
  bool adds;  // To the products of earlier slices.
};

template <int kRows>
void MultiplyWordRows(WordCursor& cursor) {
  int32_t* const products = cursor.products;
  WordUnit::Sums sums[kRows];
  LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
    const int32_t* earlier = products + row * TileScratch::kOutputs;
    sums[row].low = cursor.adds ? LoadAll<Ints>(earlier) : Ints{};
    sums[row].high = cursor.adds ? LoadAll<Ints>(earlier + kIntLanes) : Ints{};
  }
  const int16_t* patches = cursor.patches;
  const int16_t* const end = patches + cursor.inputs;
  const int16_t* weights = cursor.weights;
  do {
    LAMINA_UNROLL for (int pair = 0; pair < 4; ++pair, patches += 2, weights += 2 * kWordLanes) {
      const WordUnit::Weights both = {LoadAll<Ints>(weights), LoadAll<Ints>(weights + kWordLanes)};
      LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
        const Ints inputs = Ints{} + LoadAll<int32_t>(patches + row * TileScratch::kSliceInputs);
        sums[row] = WordUnit::Accumulate(sums[row], inputs, both);
      }
    }
  } while (patches != end);
  LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
    StoreAll(sums[row].low, products + row * TileScratch::kOutputs);
    StoreAll(sums[row].high, products + row * TileScratch::kOutputs + kIntLanes);
  }
  cursor.patches += kRows * TileScratch::kSliceInputs;
  cursor.products += kRows * TileScratch::kOutputs;
}

constexpr void (*kWordRows[kMostWordRows])(WordCursor&) = {
    MultiplyWordRows<1>, MultiplyWordRows<2>, MultiplyWordRows<3>,
    MultiplyWordRows<4>, MultiplyWordRows<5>, MultiplyWordRows<6>};

// Meanwhile it fetches as many weights from `upcoming` as the slice had.
void MultiplyWordSlice(const ByteWinogradTask& task, Span inputs, uintptr_t upcoming) {
  const TileScratch& scratch = task.scratch;
  const auto tiles = static_cast<int>(task.tiles.size());
  const int groups = (tiles + kMostWordRows - 1) / kMostWordRows;
  const int height = tiles / groups;
  const int taller_groups = tiles % groups;
  const int64_t prefetches =
      CeilDiv(9 * inputs.size() / kLineInputs, TileScratch::kPositions * groups);
  const int64_t first_matrix = inputs.begin / TileScratch::kSliceInputs * TileScratch::kPositions;
  for (int position = 0; position < TileScratch::kPositions; ++position) {
    WordCursor cursor{
        .patches = scratch.patches + (first_matrix + position) * scratch.patch_pitch(),
        .weights = scratch.weights + position * TileScratch::kWeightPitch,
        .products = scratch.products + position * scratch.product_pitch(),
        .inputs = inputs.size(),
        .adds = inputs.begin > 0};
    for (int group = 0; group < groups; ++group) {
      for (int64_t line = 0; line < prefetches; ++line, upcoming += kDotLineBytes) {
        PrefetchToL2(reinterpret_cast<const void*>(upcoming));
      }
      kWordRows[group < taller_groups ? height : height - 1](cursor);
    }
  }
}

int64_t FirstPixel(const ImageWindow& window, const ByteWinogradTile& tile) {
  return (tile.image * window.height.output + tile.y) * window.width.output + tile.x;
}

// One vector of channels, of every tile.
template <bool kReal>
void FinishByteTiles(const ByteWinogradTask& task, int64_t channel) {
  const ChannelWriter writer(*task.finish, channel, task.channels.end - channel);
  const ImageWindow window = *task.window;  // Stores of bytes cannot alias a local.
  const int64_t pitch = task.scratch.product_pitch();
  const int32_t* products = task.scratch.products + channel % kDotPanelColumns;
  for (const ByteWinogradTile tile : task.tiles) {
    std::array<WrappingInts, 2> rows[4];
    LAMINA_UNROLL for (int y = 0; y < 4; ++y) {
      const auto at = [&](int x) { return LoadAll<WrappingInts>(products + (4 * y + x) * pitch); };
      rows[y] = GatherSums(at(0), at(1), at(2), at(3));
    }
    const int64_t first_pixel = FirstPixel(window, tile);
    LAMINA_UNROLL for (int x = 0; x < 2; ++x) {
      const auto column = GatherSums(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
      LAMINA_UNROLL for (int y = 0; y < 2; ++y) {
        if (y >= tile.rows || x >= tile.columns) continue;
        writer.Write<kReal>(ToReals(SameBits<Ints>(column[y])),
                            first_pixel + y * window.width.output + x);
      }
    }
    products += TileScratch::kOutputs;
  }
}

void ActivateTiles(const ByteWinogradTask& task) {
  const LayerFinish& finish = *task.finish;
  for (const ByteWinogradTile& tile : task.tiles) {
    for (int y = 0; y < tile.rows; ++y) {
      const int64_t pixel = FirstPixel(*task.window, tile) + y * task.window->width.output;
      float* values =
          static_cast<float*>(finish.output) + pixel * finish.output_pitch + task.channels.begin;
      Activate(finish.activation, values, values, task.channels.size(), tile.columns,
               finish.output_pitch);
    }
  }
}

void RunByteWinograd(const ByteWinogradTask& task) {
  const LayerFinish& finish = *task.finish;
  const auto transform_weights = finish.weight_zero_points != nullptr ? TransformByteWeights<true>
                                                                      : TransformByteWeights<false>;
  const auto finish_tiles = finish.real_output ? FinishByteTiles<true> : FinishByteTiles<false>;
  for (int64_t tile = 0; tile < std::ssize(task.tiles); ++tile) TransformBytePatch(task, tile);

  const int64_t depth = task.window->input_channels;
  for (int64_t first = task.channels.begin; first < task.channels.end; first += kDotPanelColumns) {
    const uintptr_t next_panel = reinterpret_cast<uintptr_t>(task.panels) +
                                 (first / kDotPanelColumns + 1) * task.panel_bytes;
    for (int64_t input = 0; input < depth; input += TileScratch::kSliceInputs) {
      const Span inputs = {input, std::min(input + TileScratch::kSliceInputs, depth)};
      transform_weights(task, first, inputs);
      MultiplyWordSlice(task, inputs, next_panel + 9 * input * kDotPanelColumns);
    }
    finish_tiles(task, first);
    if (first + kIntLanes < task.channels.end) finish_tiles(task, first + kIntLanes);
  }
  if (finish.real_output) ActivateTiles(task);
}

}  // namespace

const ByteWinogradRoutines kByteWinogradRoutines = {.run = RunByteWinograd};

LAMINA_SIMD_END

#endif
