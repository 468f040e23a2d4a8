#include "kernels/cpu/quantized/bytes.h"
#include "kernels/cpu/simd/lanes.h"

LAMINA_SIMD_BEGIN
namespace {

// It divides, as the specification does: a reciprocal would move values that lie on a tie.
void QuantizeReals(const float* from, int64_t count, const ByteEncoding& encoding, uint8_t* to) {
  const LaneEncoder encoder(encoding);
  const Reals scale = AllReals(encoding.scale);
  for (int64_t index = 0; index < count; index += kIntLanes) {
    encoder.Store(LoadSome<Reals>(from + index, count - index) / scale, to + index, count - index);
  }
}

void DequantizeBytes(const uint8_t* from, int64_t count, const ByteDecoding& decoding, float* to) {
  const LaneDecoder decoder(decoding);
  const Reals scale = AllReals(decoding.scale);
  for (int64_t index = 0; index < count; index += kIntLanes) {
    StoreSome(decoder.Steps(from + index, count - index) * scale, to + index, count - index);
  }
}

RealRange RangeOfReals(const float* values, int64_t count) {
  Reals lows[2] = {};
  Reals highs[2] = {};
  for (int64_t index = 0; index < count; index += 2 * kIntLanes) {
    LAMINA_UNROLL for (int half = 0; half < 2; ++half) {
      const int64_t start = std::min(index + half * kIntLanes, count - 1);
      const Reals x = LoadSome<Reals>(values + start, count - start);
      lows[half] = x < lows[half] ? x : lows[half];
      highs[half] = x > highs[half] ? x : highs[half];
    }
  }
  const Reals low = lows[0] < lows[1] ? lows[0] : lows[1];
  const Reals high = highs[0] > highs[1] ? highs[0] : highs[1];
  RealRange range;
  for (int lane = 0; lane < kIntLanes; ++lane) {
    range = {std::min<float>(range.low, low[lane]), std::max<float>(range.high, high[lane])};
  }
  return range;
}

// Reads an operand of a sum or product, as steps times `factor`.
class OperandReader {
 public:
  LAMINA_INLINE OperandReader(const ByteOperand& operand, float factor)
      : decoder_(operand.decoding),
        factor_(AllReals(factor)),
        first_(AllReals(decoder_.Steps(operand.data, 1)[0] * factor)),
        data_(operand.repeats ? nullptr : operand.data) {}

  LAMINA_INLINE Reals At(int64_t index, int64_t count) const {
    return data_ == nullptr ? first_ : decoder_.Steps(data_ + index, count) * factor_;
  }

 private:
  LaneDecoder decoder_;
  Reals factor_;
  Reals first_;
  const uint8_t* data_;
};

template <bool kMultiply>
void CombineBytes(const ByteOperand& a, const ByteOperand& b, int64_t count,
                  const ByteEncoding& encoding, uint8_t* to) {
  const OperandReader left(a, a.decoding.scale / encoding.scale);
  const OperandReader right(b, kMultiply ? b.decoding.scale : b.decoding.scale / encoding.scale);
  const LaneEncoder encoder(encoding);
  for (int64_t index = 0; index < count; index += kIntLanes) {
    const Reals x = left.At(index, count - index);
    const Reals y = right.At(index, count - index);
    encoder.Store(kMultiply ? x * y : x + y, to + index, count - index);
  }
}

void LookUpBytes(const uint8_t* from, int64_t count, const uint8_t* table, uint8_t* to) {
  int64_t index = 0;
#if defined(LAMINA_SIMD_AVX512)
  // The table is 128 words. A code's upper seven bits choose a word, and its lowest bit a half.
  const __m512i parts[4] = {LoadAll<__m512i>(table), LoadAll<__m512i>(table + 64),
                            LoadAll<__m512i>(table + 128), LoadAll<__m512i>(table + 192)};
  for (; index + 32 <= count; index += 32) {
    const __m512i codes = _mm512_cvtepu8_epi16(LoadAll<__m256i>(from + index));
    const __m512i places = _mm512_srli_epi16(codes, 1);
    const __m512i words =
        _mm512_mask_blend_epi16(_mm512_test_epi16_mask(codes, _mm512_set1_epi16(128)),
                                _mm512_permutex2var_epi16(parts[0], places, parts[1]),
                                _mm512_permutex2var_epi16(parts[2], places, parts[3]));
    const __mmask32 odd = _mm512_test_epi16_mask(codes, _mm512_set1_epi16(1));
    StoreAll(_mm512_maskz_cvtepi16_epi8(~0U, _mm512_mask_srli_epi16(words, odd, words, 8)),
             to + index);
  }
#elif defined(LAMINA_SIMD_NEON)
  const uint8x16x4_t parts[4] = {vld1q_u8_x4(table), vld1q_u8_x4(table + 64),
                                 vld1q_u8_x4(table + 128), vld1q_u8_x4(table + 192)};
  for (; index + 16 <= count; index += 16) {
    const uint8x16_t codes = vld1q_u8(from + index);
    uint8x16_t values = vqtbl4q_u8(parts[0], codes);
    LAMINA_UNROLL for (int part = 1; part < 4; ++part) {
      values = vqtbx4q_u8(values, parts[part], vsubq_u8(codes, vdupq_n_u8(64 * part)));
    }
    vst1q_u8(to + index, values);
  }
#endif
#pragma GCC unroll 4
  for (; index < count; ++index) to[index] = table[from[index]];
}

// The part of one pooling window that lies inside the image.
struct ByteWindow {
  int64_t rows;
  int64_t columns;
  int64_t first;
  int64_t row_step;
  int64_t column_step;

  LAMINA_INLINE ByteWindow(const BytePoolRow& row, int64_t x) {
    const WindowAxis& height = row.window->height;
    const WindowAxis& width = row.window->width;
    const int64_t top = height.first_tap(row.row);
    const int64_t left = width.first_tap(x);
    rows = height.end_tap(row.row) - top;
    columns = width.end_tap(x) - left;
    if (rows == 0 || columns == 0) rows = columns = 0;
    // Taps are compared with 1 so that an unused, huge dilation cannot overflow.
    row_step = rows > 1 ? height.dilation * width.input * row.input_pitch : 0;
    column_step = columns > 1 ? width.dilation * row.input_pitch : 0;
    const int64_t pixel = (height.first_input(row.row) + top * height.dilation) * width.input +
                          width.first_input(x) + left * width.dilation;
    first = rows > 0 ? pixel * row.input_pitch : 0;
  }

  LAMINA_INLINE int64_t At(int64_t y, int64_t x) const {
    return first + y * row_step + x * column_step;
  }
};

void MaxPoolBytes(const BytePoolRow& given) {
  const BytePoolRow row = given;  // Stores of bytes cannot alias a local.
  const int64_t channels = row.window->output_channels;
  const Bytes flip = Bytes{} + row.decoding.flip;
  for (int64_t x = 0; x < row.window->width.output; ++x) {
    const ByteWindow window(row, x);
    for (int64_t channel = 0; channel < channels; channel += kByteLanes) {
      Bytes largest{};
      for (int64_t y = 0; y < window.rows; ++y) {
        for (int64_t tap = 0; tap < window.columns; ++tap) {
          const Bytes next =
              LoadSome<Bytes>(row.input + window.At(y, tap) + channel, channels - channel) ^ flip;
          largest = next > largest ? next : largest;
        }
      }
      StoreSome(largest ^ flip, row.output + x * row.output_pitch + channel, channels - channel);
    }
  }
}

void AveragePoolBytes(const BytePoolRow& given) {
  const BytePoolRow row = given;
  const int64_t channels = row.window->output_channels;
  const LaneDecoder decoder(row.decoding);
  const LaneEncoder encoder(row.encoding);
  for (int64_t x = 0; x < row.window->width.output; ++x) {
    const ByteWindow window(row, x);
    const int64_t taps = row.count_include_pad ? row.window->height.padded_taps(row.row) *
                                                     row.window->width.padded_taps(x)
                                               : window.rows * window.columns;
    const float factor = row.decoding.scale / row.encoding.scale;
    const auto divisor = static_cast<float>(std::max<int64_t>(taps, 1));  // Ties must stay ties.
    for (int64_t channel = 0; channel < channels; channel += kIntLanes) {
      Reals sum{};
      for (int64_t y = 0; y < window.rows; ++y) {
        Reals row_sum{};
        for (int64_t tap = 0; tap < window.columns; ++tap) {
          row_sum += decoder.Steps(row.input + window.At(y, tap) + channel, channels - channel);
        }
        sum += row_sum;
      }
      encoder.Store(sum / divisor * factor, row.output + x * row.output_pitch + channel,
                    channels - channel);
    }
  }
}

}  // namespace

const ByteRoutines kByteRoutines = {.quantize = QuantizeReals,
                                    .dequantize = DequantizeBytes,
                                    .range = RangeOfReals,
                                    .add = CombineBytes<false>,
                                    .multiply = CombineBytes<true>,
                                    .look_up = LookUpBytes,
                                    .max_pool = MaxPoolBytes,
                                    .average_pool = AveragePoolBytes};

LAMINA_SIMD_END
