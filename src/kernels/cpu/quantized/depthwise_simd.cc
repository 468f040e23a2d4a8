#include "kernels/cpu/quantized/depthwise.h"
#include "kernels/cpu/simd/lanes.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN
namespace {

LAMINA_INLINE int64_t RingRowOffset(const ByteDepthwiseTask& task, int64_t row) {
  return (row & (task.ring_rows - 1)) * task.ring_width * kIntLanes;
}

LAMINA_INLINE void DecodeRingRow(const ByteDepthwiseTask& task, const LaneDecoder& decoder,
                                 int64_t row, int64_t channel, int64_t count) {
  const int64_t width = task.window->width.input;
  const int64_t pitch = task.input_pitch;
  float* to = task.ring + RingRowOffset(task, row) + task.window->width.pad_begin * kIntLanes;
  if (row < 0 || row >= task.window->height.input) {
    for (int64_t x = 0; x < width; ++x) StoreAll(Reals{}, to + x * kIntLanes);
    return;
  }
  const int64_t first = row * width * pitch + channel;
  const uint8_t* const input = task.input;
  int64_t x = 0;
  for (; count >= kIntLanes && x + 4 <= width; x += 4) {
    LAMINA_UNROLL for (int64_t pixel = x; pixel < x + 4; ++pixel) {
      StoreAll(decoder.Steps(input + first + pixel * pitch, kIntLanes), to + pixel * kIntLanes);
    }
  }
  for (; x < width; ++x) {
    StoreAll(decoder.Steps(input + first + x * pitch, count), to + x * kIntLanes);
  }
}

void DecodeTapWeights(const ByteDepthwiseTask& task, int64_t taps, int64_t channel, int64_t count) {
  const int8_t* zero_points = task.finish->weight_zero_points;
  const Ints zero = zero_points != nullptr ? LoadSignedBytes(zero_points + channel, count) : Ints{};
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Ints weights = LoadSignedBytes(task.weights + tap * task.window->groups + channel, count);
    StoreAll(ToReals(weights - zero), task.tap_weights + tap * kIntLanes);
  }
}

LAMINA_INLINE void FindTaps(const ByteDepthwiseTask& task, int64_t row) {
  const WindowAxis height = task.window->height;
  const WindowAxis width = task.window->width;
  int64_t* offset = task.tap_offsets;
  for (int64_t y = 0; y < height.kernel; ++y) {
    const int64_t start = RingRowOffset(task, height.first_input(row) + y * height.dilation);
    for (int64_t x = 0; x < width.kernel; ++x) *offset++ = start + x * width.dilation * kIntLanes;
  }
}

// A kStride of 0 stands for any.
template <int kPixels, int kStride, bool kReal>
LAMINA_INLINE void SumRingRow(const ByteDepthwiseTask& task, const ChannelWriter& writer,
                              int64_t taps, int64_t first_pixel) {
  const int64_t step = (kStride != 0 ? kStride : task.window->width.stride) * kIntLanes;
  const int64_t outputs = task.window->width.output;
  for (int64_t x = 0; x < outputs; x += kPixels) {
    Reals sums[kPixels];
    LAMINA_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) sums[pixel] = Reals{};
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Reals weights = LoadAll<Reals>(task.tap_weights + tap * kIntLanes);
      const float* inputs = task.ring + task.tap_offsets[tap] + x * step;
      LAMINA_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
        sums[pixel] += LoadAll<Reals>(inputs + pixel * step) * weights;
      }
    }
    if (x + kPixels <= outputs) {
      writer.WriteRun<kReal>(sums, first_pixel + x);
      continue;
    }
    LAMINA_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
      if (x + pixel < outputs) writer.Write<kReal>(sums[pixel], first_pixel + x + pixel);
    }
  }
}

template <int kPixels, int kStride, bool kReal>
void RunByteDepthwiseAs(const ByteDepthwiseTask& given) {
  const ByteDepthwiseTask task = given;  // Stores of bytes cannot alias a local.
  const WindowAxis height = task.window->height;
  const int64_t taps = height.kernel * task.window->width.kernel;
  const LaneDecoder decoder(task.finish->input);
  for (int64_t channel = task.channels.begin; channel < task.channels.end; channel += kIntLanes) {
    const int64_t count = task.channels.end - channel;
    const ChannelWriter writer(*task.finish, channel, count);
    DecodeTapWeights(task, taps, channel, count);
    int64_t decoded = height.first_input(task.rows.begin);
    for (int64_t row = task.rows.begin; row < task.rows.end; ++row) {
      const int64_t top = height.first_input(row);
      for (decoded = std::max(decoded, top); decoded < top + height.extent(); ++decoded) {
        DecodeRingRow(task, decoder, decoded, channel, count);
      }
      FindTaps(task, row);
      SumRingRow<kPixels, kStride, kReal>(task, writer, taps,
                                          task.first_pixel + row * task.window->width.output);
    }
  }
}

void ClearRingPads(const ByteDepthwiseTask& task) {
  const WindowAxis& width = task.window->width;
  for (int64_t row = 0; row < task.ring_rows; ++row) {
    float* start = task.ring + RingRowOffset(task, row);
    std::fill(start, start + width.pad_begin * kIntLanes, 0.0F);
    std::fill(start + (width.pad_begin + width.input) * kIntLanes,
              start + task.ring_width * kIntLanes, 0.0F);
  }
}

void RunByteDepthwise(const ByteDepthwiseTask& task) {
  const WindowAxis& width = task.window->width;
  const LayerFinish& finish = *task.finish;
  ClearRingPads(task);
  if (finish.real_output) {
    RunByteDepthwiseAs<kByteDepthwiseTile, 0, true>(task);
    float* values = static_cast<float*>(finish.output) + task.channels.begin +
                    (task.first_pixel + task.rows.begin * width.output) * finish.output_pitch;
    return Activate(finish.activation, values, values, task.channels.size(),
                    task.rows.size() * width.output, finish.output_pitch);
  }
  // Images of 224 pixels give maps that are multiples of seven.
  const bool sevens = CeilDiv(width.output, 7) * 7 < CeilDiv(width.output, 8) * 8;
  if (width.stride == 1) {
    return sevens ? RunByteDepthwiseAs<7, 1, false>(task) : RunByteDepthwiseAs<8, 1, false>(task);
  }
  if (width.stride == 2) {
    return sevens ? RunByteDepthwiseAs<7, 2, false>(task) : RunByteDepthwiseAs<8, 2, false>(task);
  }
  RunByteDepthwiseAs<kByteDepthwiseTile, 0, false>(task);
}

}  // namespace

const ByteDepthwiseRoutines kByteDepthwiseRoutines = {.run = RunByteDepthwise};

LAMINA_SIMD_END
