#include "kernels/cpu/quantized/dot.h"
#include "kernels/cpu/quantized/dot_units.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

template <typename Unit, int kRows, int kVectors>
void MultiplyDotTile(const DotBlock& block, int first_row, int first_column) {
  using Sums = typename Unit::Sums;
  Sums sums[kRows][kVectors];
  const uint8_t* rows[kRows];
  LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
    rows[row] = block.rows[first_row + row];
    LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) sums[row][vector] = Sums{};
  }
  const int64_t panel_bytes = block.panel_bytes;
  const int64_t vector_step = Unit::kColumns == kDotPanelColumns ? panel_bytes : 4 * Unit::kColumns;
  const int8_t* line = block.panels + first_column / kDotPanelColumns * panel_bytes +
                       first_column % kDotPanelColumns * 4 + kDotLineBytes;
  // Four tiles between them fetch the next block's panels, ahead of its first tile.
  const int64_t ahead = (4 + first_row / kRows % 4) * panel_bytes;
  for (int64_t offset : block.segments) {
    for (const int64_t end = offset + block.lines * Unit::kInputBytes; offset < end;
         offset += Unit::kInputBytes, line += kDotLineBytes) {
      if constexpr (kRows > 1 && kVectors * Unit::kColumns == kDotBlockColumns)
        PrefetchToL2(line + ahead);
      typename Unit::Operand weights[kVectors];
      LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
        weights[vector] = Unit::LoadWeights(line + vector * vector_step);
      }
      LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
        const typename Unit::Operand inputs = Unit::LoadInputs(rows[row] + offset);
        LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
          sums[row][vector] = Unit::Accumulate(sums[row][vector], inputs, weights[vector]);
        }
      }
    }
  }
  int32_t* tile = block.sums + first_row * kDotBlockColumns + first_column;
  LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
    LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
      Unit::Store(sums[row][vector], tile + row * kDotBlockColumns + vector * Unit::kColumns);
    }
  }
}

template <typename Unit, int kRows, int kVectors>
void MultiplyDotTiles(const DotBlock& block) {
  for (int column = 0; column < block.columns; column += kVectors * Unit::kColumns) {
    int row = 0;
    // One or two last rows are quicker alone than as part of a whole tile.
    for (; row + 2 < block.row_count; row += kRows) {
      MultiplyDotTile<Unit, kRows, kVectors>(block, row, column);
    }
    for (; row < block.row_count; ++row) MultiplyDotTile<Unit, 1, kVectors>(block, row, column);
  }
}

template <typename Unit>
void MultiplyDotBlock(const DotBlock& block) {
  if constexpr (Unit::kColumns == kDotPanelColumns) {
    // Tiles span panels. Narrower ones are taller, to keep enough independent sums.
    if (block.columns <= 16) return MultiplyDotTiles<Unit, 8, 1>(block);
    if (block.columns <= 32) return MultiplyDotTiles<Unit, 8, 2>(block);
    if (block.columns <= 48) return MultiplyDotTiles<Unit, 8, 3>(block);
  }
  MultiplyDotTiles<Unit, 6, Unit::kTileVectors>(block);
}

void CopyActivations(const uint8_t* from, int64_t count, uint8_t flip, bool widen, uint8_t* to) {
  if (!widen) {
    for (int64_t index = 0; index < count; index += kByteLanes) {
      StoreSome(LoadSome<Bytes>(from + index, count - index) ^ flip, to + index, count - index);
    }
    return;
  }
  int64_t index = 0;
#if defined(LAMINA_SIMD_AVX512) || defined(LAMINA_SIMD_AVX2)
  for (const __m128i flips = _mm_set1_epi8(static_cast<char>(flip)); index + 16 <= count;
       index += 16) {
    StoreAll(_mm256_cvtepu8_epi16(LoadAll<__m128i>(from + index) ^ flips), to + 2 * index);
  }
#endif
  for (; index < count; ++index)
    StoreAll(static_cast<uint16_t>(from[index] ^ flip), to + 2 * index);
}

using SixteenBytes = uint8_t __attribute__((vector_size(16)));

// The 16 bytes from kFirst on, of 16 interleaved pixels of three planes.
template <int kFirst, int... kByte>
LAMINA_INLINE SixteenBytes MixThreePlanes(SixteenBytes a, SixteenBytes b, SixteenBytes c,
                                          std::integer_sequence<int, kByte...> /*bytes*/) {
  const SixteenBytes two =
      __builtin_shufflevector(a, b, ((kFirst + kByte) / 3 + (kFirst + kByte) % 3 % 2 * 16)...);
  return __builtin_shufflevector(
      two, c, ((kFirst + kByte) % 3 == 2 ? 16 + (kFirst + kByte) / 3 : kByte)...);
}

void InterleavePlanes(const uint8_t* from, int64_t plane_bytes, int64_t planes, int64_t count,
                      uint8_t* to) {
  constexpr auto kBytes = std::make_integer_sequence<int, 16>();
  int64_t done = 0;
  for (; planes == 3 && done + 16 <= count; done += 16) {
    const auto a = LoadAll<SixteenBytes>(from + done);
    const auto b = LoadAll<SixteenBytes>(from + done + plane_bytes);
    const auto c = LoadAll<SixteenBytes>(from + done + 2 * plane_bytes);
    StoreAll(MixThreePlanes<0>(a, b, c, kBytes), to + 3 * done);
    StoreAll(MixThreePlanes<16>(a, b, c, kBytes), to + 3 * done + 16);
    StoreAll(MixThreePlanes<32>(a, b, c, kBytes), to + 3 * done + 32);
  }
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t x = done; x < count; ++x) to[x * planes + plane] = from[plane * plane_bytes + x];
  }
}

template <bool kReal>
void FinishDotColumns(const DotBlock& block, const DotResults& results, const LayerFinish& finish,
                      int column) {
  const int64_t channel = results.first_channel + column;
  const int count = block.columns - column;
  const ChannelWriter writer(finish, channel, count);
  const int8_t* panel = block.panels + column / kDotPanelColumns * block.panel_bytes;
  const WrappingInts excess = LoadAll<WrappingInts>(panel + column % kDotPanelColumns * 4) *
                              static_cast<uint32_t>(results.zero_point);
  int32_t* const sums = block.sums + column;
  const int rows = block.row_count;
  if (results.row_sums != nullptr) {
    const auto zero_points =
        SameBits<WrappingInts>(LoadSignedBytes(finish.weight_zero_points + channel, count));
    for (int row = 0; row < rows; ++row) {
      int32_t* at = sums + row * kDotBlockColumns;
      StoreAll(LoadAll<WrappingInts>(at) - zero_points * results.row_sums[row], at);
    }
  }
  const int64_t first_pixel = results.first_pixel;
  for (int row = 0; row < rows; ++row) {
    const WrappingInts exact = LoadAll<WrappingInts>(sums + row * kDotBlockColumns) - excess;
    writer.Write<kReal>(ToReals(SameBits<Ints>(exact)), first_pixel + row);
  }
}

void FinishDotBlock(const DotBlock& block, const DotResults& results, const LayerFinish& finish) {
  const auto finish_columns = finish.real_output ? FinishDotColumns<true> : FinishDotColumns<false>;
  for (int column = 0; column < block.columns; column += kIntLanes) {
    finish_columns(block, results, finish, column);
  }
  if (!finish.real_output) return;
  float* values = static_cast<float*>(finish.output) + results.first_pixel * finish.output_pitch +
                  results.first_channel;
  Activate(finish.activation, values, values, block.columns, block.row_count, finish.output_pitch);
}

constexpr DotEngine kDotEngines[] = {
#if defined(LAMINA_SIMD_AVX512)
    {DotFormat::kUnsignedBytes, HasAvx512Vnni, MultiplyDotBlock<VnniUnit>},
#elif defined(LAMINA_SIMD_AVX2)
    {DotFormat::kUnsignedBytes, HasAvxVnni, MultiplyDotBlock<VnniUnit>},
    {DotFormat::kWords, nullptr, MultiplyDotBlock<WordUnit>},
#elif defined(LAMINA_SIMD_NEON)
    {DotFormat::kSignedBytes, HasArmDotProduct, MultiplyDotBlock<SdotUnit>},
    {DotFormat::kSignedBytes, nullptr, MultiplyDotBlock<WideningUnit>},
#else
    {DotFormat::kSignedBytes, nullptr, MultiplyDotBlock<PortableUnit>},
#endif
};

}  // namespace

const DotRoutines kDotRoutines = {.engines = kDotEngines,
                                  .copy = CopyActivations,
                                  .interleave = InterleavePlanes,
                                  .finish = FinishDotBlock};

LAMINA_SIMD_END
