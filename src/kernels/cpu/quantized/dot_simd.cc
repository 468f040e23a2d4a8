#include "kernels/cpu/quantized/dot.h"
#include "kernels/cpu/quantized/matrix_tile_inl.h"
#include "kernels/cpu/quantized/winograd.h"
#include "kernels/cpu/simd/dot_units.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

// Adds the products of one line of weights, and of the activations at `offset` in each row.
template <typename Unit, int kRows, int kVectors>
LAMINA_INLINE void AddDotLine(const int8_t* line, int64_t vector_step,
                              const uint8_t* const (&rows)[kRows], int64_t offset,
                              typename Unit::Sums (&sums)[kRows][kVectors]) {
  typename Unit::Weights weights[kVectors];
  LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
    weights[vector] = Unit::LoadWeights(line + vector * vector_step);
  }
  typename Unit::Operand inputs[kRows];
  LAMINA_UNROLL for (int next = 0; next < kRows + Unit::kRowsAhead; ++next) {
    if (next < kRows) inputs[next] = Unit::LoadInputs(rows[next] + offset);
    const int row = next - Unit::kRowsAhead;
    if (row < 0) continue;
    LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
      sums[row][vector] = Unit::Accumulate(sums[row][vector], inputs[row], weights[vector]);
    }
  }
}

template <typename Unit, int kRows, int kVectors>
LAMINA_INLINE void MultiplyDotTile(const DotBlock& block, const int8_t* line, int first_row,
                                   int first_column) {
  using Sums = typename Unit::Sums;
  Sums sums[kRows][kVectors];
  const uint8_t* rows[kRows];
  LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
    rows[row] = block.rows[first_row + row];
    LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) sums[row][vector] = Sums{};
  }
  const int64_t panel_bytes = block.panel_bytes;
  const int64_t vector_step = Unit::kColumns == kDotPanelColumns ? panel_bytes : 4 * Unit::kColumns;
  // Four tiles between them fetch the next block's panels, ahead of its first tile.
  const int64_t ahead = (4 + first_row / kRows % 4) * panel_bytes;
  const int64_t* segment = block.segments.data();
  const int64_t* const last_segment = &block.segments.back();
  // Loops that may run no times would cost the sums their registers on the way out.
  do {
    int64_t offset = *segment;
    const int64_t end = offset + block.lines * Unit::kInputBytes;
    do {
      if constexpr (kRows > 1 && kVectors * Unit::kColumns == kDotBlockColumns)
        PrefetchToL2(line + ahead);
      LAMINA_UNROLL for (int step = 0; step < Unit::kLinesPerPass; ++step) {
        if (step > 0 && offset == end) break;
        AddDotLine<Unit>(line, vector_step, rows, offset, sums);
        offset += Unit::kInputBytes;
        line += kDotLineBytes;
      }
    } while (offset != end);
  } while (segment++ != last_segment);
  int32_t* tile = block.sums + first_row * kDotBlockColumns + first_column;
  LAMINA_UNROLL for (int row = 0; row < kRows; ++row) {
    LAMINA_UNROLL for (int vector = 0; vector < kVectors; ++vector) {
      Unit::Store(sums[row][vector], tile + row * kDotBlockColumns + vector * Unit::kColumns);
    }
  }
}

template <typename Unit, int kRows, int kVectors>
void MultiplyDotTiles(const DotBlock& given) {
  const DotBlock block = given;  // Stores of sums cannot alias a local.
  for (int column = 0; column < block.columns; column += kVectors * Unit::kColumns) {
    const int8_t* lines = block.panels + column / kDotPanelColumns * block.panel_bytes +
                          column % kDotPanelColumns * 4 + kDotLineBytes;
    int row = 0;
    // A few last rows are quicker in a lower tile, or alone, than as part of a whole one.
    for (; row + 4 < block.row_count; row += kRows) {
      MultiplyDotTile<Unit, kRows, kVectors>(block, lines, row, column);
    }
    if (row + 2 < block.row_count) {
      MultiplyDotTile<Unit, 4, kVectors>(block, lines, row, column);
      continue;
    }
    for (; row < block.row_count; ++row)
      MultiplyDotTile<Unit, 1, kVectors>(block, lines, row, column);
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

#if defined(LAMINA_SIMD_NEON)
void MultiplyMatrixBlock(const DotBlock& block) {
  constexpr int kTileRows = 2 * kMatrixRowPairs;
  // Interleaving the weights is repaid only by a tile that is mostly full.
  if (block.row_count < kTileRows - 1) return MultiplyDotBlock<SdotUnit>(block);
  for (int column = 0; column < block.columns; column += kDotPanelColumns) {
    for (int row = 0; row < block.row_count; row += kTileRows)
      MultiplyMatrixTile(block, row, column);
  }
}
#endif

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

void RemoveWeightZeroPoints(const DotBlock& block, const DotResults& results,
                            const LayerFinish& finish) {
  const int rows = block.row_count;
  for (int column = 0; column < block.columns; column += kIntLanes) {
    const auto zero_points = SameBits<WrappingInts>(LoadSignedBytes(
        finish.weight_zero_points + results.first_channel + column, block.columns - column));
    int32_t* sums = block.sums + column;
    for (int row = 0; row < rows; ++row, sums += kDotBlockColumns) {
      StoreAll(LoadAll<WrappingInts>(sums) - zero_points * results.row_sums[row], sums);
    }
  }
}

// One vector of a block's columns.
class DotColumns {
 public:
  LAMINA_INLINE DotColumns(const DotBlock& block, const DotResults& results,
                           const LayerFinish& finish, int column)
      : writer_(finish, results.first_channel + column, block.columns - column),
        sums_(block.sums + column) {
    const int8_t* panel = block.panels + column / kDotPanelColumns * block.panel_bytes;
    excess_ = LoadAll<WrappingInts>(panel + column % kDotPanelColumns * 4) *
              static_cast<uint32_t>(results.zero_point);
  }

  LAMINA_INLINE const ChannelWriter& writer() const { return writer_; }

  // Without the share of the activations' zero point.
  LAMINA_INLINE Reals Sums(int row) const {
    return ToReals(SameBits<Ints>(LoadAll<WrappingInts>(sums_ + row * kDotBlockColumns) - excess_));
  }
  LAMINA_INLINE Reals Steps(int row) const { return writer_.Scale(Sums(row)); }

 private:
  ChannelWriter writer_;
  const int32_t* sums_;
  WrappingInts excess_;
};

template <bool kReal>
void FinishDotColumns(const DotBlock& block, const DotResults& results, const LayerFinish& finish,
                      int column) {
  const DotColumns columns(block, results, finish, column);
  const int rows = block.row_count;
  const int64_t first_pixel = results.first_pixel;
  int row = 0;
  for (; row + 4 <= rows; row += 4) {
    const Reals sums[] = {columns.Sums(row), columns.Sums(row + 1), columns.Sums(row + 2),
                          columns.Sums(row + 3)};
    columns.writer().WriteRun<kReal>(sums, first_pixel + row);
  }
  for (; row < rows; ++row) columns.writer().Write<kReal>(columns.Sums(row), first_pixel + row);
}

// Four whole vectors of columns, whose bytes take one store.
void EncodeFourDotColumns(const DotBlock& block, const DotResults& results,
                          const LayerFinish& finish, int column) {
  const DotColumns parts[] = {{block, results, finish, column},
                              {block, results, finish, column + kIntLanes},
                              {block, results, finish, column + 2 * kIntLanes},
                              {block, results, finish, column + 3 * kIntLanes}};
  const LaneEncoder encoder(finish.encoding);
  const int rows = block.row_count;
  const int64_t pitch = finish.output_pitch;
  uint8_t* const first = static_cast<uint8_t*>(finish.output) + results.first_pixel * pitch +
                         results.first_channel + column;
  for (int row = 0; row < rows; ++row) {
    const Reals steps[] = {parts[0].Steps(row), parts[1].Steps(row), parts[2].Steps(row),
                           parts[3].Steps(row)};
    encoder.StoreWhole<4>(steps, first + row * pitch, kIntLanes);
  }
}

void FinishDotBlock(const DotBlock& block, const DotResults& results, const LayerFinish& finish) {
  if (results.row_sums != nullptr) RemoveWeightZeroPoints(block, results, finish);
  int column = 0;
  for (; !finish.real_output && column + kByteLanes <= block.columns; column += kByteLanes) {
    EncodeFourDotColumns(block, results, finish, column);
  }
  const auto finish_columns = finish.real_output ? FinishDotColumns<true> : FinishDotColumns<false>;
  for (; column < block.columns; column += kIntLanes)
    finish_columns(block, results, finish, column);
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
    {DotFormat::kWords, nullptr, MultiplyDotBlock<WordUnit>, &kByteWinogradRoutines},
#elif defined(LAMINA_SIMD_NEON)
    {DotFormat::kSignedBytes, HasArmByteMatrices, MultiplyMatrixBlock},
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
