// Quantised convolutions and products on the engines of dot.h. A task copies a band of input rows,
// padded and in the engine's format, so that every window is a fixed set of offsets from a corner.
#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/cpu/conv/image_operands.h"
#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/quantized/dense_layout.h"
#include "kernels/cpu/quantized/variants.h"

namespace lamina::cpu {
namespace {

// A band need only be large enough to repay a pass over the weights, and stays in the second-level
// cache beside one slice of them.
constexpr int64_t kLeastBandBytes = 16 << 10;
constexpr int64_t kMostBandBytes = 64 << 10;
constexpr int64_t kWeightSliceBytes = 128 << 10;
constexpr int64_t kBandPixelGrain = 24;  // A multiple of every tile's height.
constexpr int64_t kUncopiedBandPixels = 192;
constexpr int64_t kInterleavedBytes = 3 * 256;
constexpr int64_t kBandSlackBytes = 8;  // The last line may reach past the last activation.

// A product, or a pointwise convolution, is seen as one image that is a single pixel wide.
struct DenseGeometry {
  ImageWindow window;
  bool planar = false;
  bool flat = true;
  int64_t rows_per_image_row = 1;

  static DenseGeometry Of(const Operation& op) {
    DenseGeometry geometry{.planar = op.attrs->Flag("planar_input")};
    if (op.def->name == fused::kQuantizedConv) {
      const ImageWindow window = ReadImageWindow(op);
      const auto pointwise = [](const WindowAxis& axis) {
        return axis.kernel == 1 && axis.stride == 1 && axis.output == axis.input;
      };
      geometry.flat = !geometry.planar && pointwise(window.height) && pointwise(window.width);
      if (!geometry.flat) return {window, geometry.planar, false};
      geometry.rows_per_image_row = window.width.output;
    }
    const Shape& x = op.input(fused::kQuantX).shape;
    geometry.window.height.input = geometry.window.height.output = DimProduct(x, 0, x.rank() - 1);
    return geometry;
  }

  int64_t padded_width() const { return PaddedWidth(window.width, window.width.output); }
  int64_t InputRowsFor(int64_t rows) const {
    return (rows - 1) * window.height.stride + window.height.extent();
  }

  // It does not depend on the engine, and so has room for words.
  int64_t BandBytes(const DenseWeightLayout& layout) const {
    const int64_t row_bytes = CheckedMul(padded_width(), 2 * layout.group_inputs);
    const int64_t wanted =
        flat ? kLeastBandBytes
             : std::clamp(2 * layout.GroupOffset(1), kLeastBandBytes, kMostBandBytes);
    const int64_t least = CheckedMul(flat ? kBandPixelGrain : InputRowsFor(1), row_bytes);
    const int64_t most = CheckedMul(InputRowsFor(window.height.output), row_bytes);
    return std::min(most, std::max(least, wanted));
  }
};

int64_t DenseWorkerBytes(const Operation& op) {
  const int64_t band = DenseGeometry::Of(op).BandBytes(DenseWeightLayout::Of(op));
  return RoundUp(CheckedAdd(band, kBandSlackBytes), kAlignment);
}

class QuantizedDenseKernel final : public Kernel {
 public:
  QuantizedDenseKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectDotRoutines(options.isa)),
        engine_(ChooseDotEngine(options.isa)),
        geometry_(DenseGeometry::Of(op)),
        layout_(DenseWeightLayout::Of(op)),
        result_(QuantizedResult::Read(*op.attrs)),
        threads_(options.threads),
        worker_bytes_(DenseWorkerBytes(op)),
        widens_(engine_.format == DotFormat::kWords) {
    const TensorView& x = op.input(fused::kQuantX);
    flip_ = (x.dtype == DType::kInt8) != (engine_.format == DotFormat::kSignedBytes) ? 0x80 : 0;
    copies_ = !geometry_.flat || widens_ || flip_ != 0 || layout_.group_inputs % 4 != 0;
    pixel_bytes_ = copies_ ? layout_.group_inputs * (widens_ ? 2 : 1) : x.last_axis_pitch();
    row_bytes_ = geometry_.padded_width() * pixel_bytes_;
    const WindowAxis& height = geometry_.window.height;
    const WindowAxis& width = geometry_.window.width;
    const int64_t rows_held = geometry_.BandBytes(layout_) / row_bytes_;
    band_rows_ = copies_ ? (rows_held - height.extent()) / height.stride + 1 : kUncopiedBandPixels;
    if (geometry_.flat && band_rows_ < height.output) band_rows_ -= band_rows_ % kBandPixelGrain;
    for (int64_t tap = 0; tap < layout_.taps; tap += layout_.segment_taps) {
      segments_.push_back(tap / width.kernel * height.dilation * row_bytes_ +
                          tap % width.kernel * width.dilation * pixel_bytes_);
    }
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const ImageWindow& window = geometry_.window;
    RowRange rows = {0, window.height.output};
    if (context.rows) {
      rows = {context.rows->begin * geometry_.rows_per_image_row,
              context.rows->end * geometry_.rows_per_image_row};
    }
    const LayerFinish finish = LayerFinish::Of(op, result_);
    const Split split = SplitWork(rows.size());
    const int64_t grain = geometry_.flat && rows.size() > band_rows_ ? kBandPixelGrain : 1;
    const int64_t tasks = window.batch * layout_.groups * split.bands * split.column_parts;
    RunTasks(context.pool, split.threads, tasks, [&](int64_t index, int worker) {
      Task task;
      task.group = TakeDigit(index, layout_.groups);
      const Span band = EvenPart(rows.size(), split.bands, TakeDigit(index, split.bands), grain);
      task.rows = {rows.begin + band.begin, rows.begin + band.end};
      task.image = TakeDigit(index, window.batch);
      task.columns = EvenPart(layout_.group_outputs, split.column_parts, index,
                              ColumnGrain(layout_.group_outputs, split.column_parts));
      if (band.size() == 0 || task.columns.size() == 0) return;
      auto* scratch = reinterpret_cast<uint8_t*>(context.workspace.data()) + worker * worker_bytes_;
      MultiplyBand(op, finish, task, ReadBand(op.input(fused::kQuantX), finish, task, scratch));
    });
  }

 private:
  struct Split {
    int threads = 1;
    int64_t bands = 1;
    int64_t column_parts = 1;
  };

  struct Task {
    int64_t image = 0;
    int64_t group = 0;
    RowRange rows;
    Span columns;
  };

  // Threads divide whichever is larger, the pixels or the output channels.
  Split SplitWork(int64_t rows) const {
    const int64_t pixels = rows * geometry_.window.width.output;
    const double products = static_cast<double>(pixels) * geometry_.window.batch * layout_.groups *
                            layout_.group_outputs * layout_.depth();
    const double products_per_float = widens_ ? 1 : 4;  // In the same time.
    Split split{UsefulThreads(products / products_per_float, threads_), CeilDiv(rows, band_rows_)};
    if (split.threads == 1) return split;
    const int64_t blocks = CeilDiv(layout_.group_outputs, kDotBlockColumns);
    if (pixels < layout_.group_outputs)
      split.column_parts = std::min<int64_t>(split.threads, blocks);
    split.bands = std::min(rows, RoundUp(split.bands, CeilDiv(split.threads, split.column_parts)));
    return split;
  }

  // The activations' zero point, as the engine reads it.
  int32_t EngineZeroPoint(const LayerFinish& finish) const {
    return finish.input.zero_point - (engine_.format == DotFormat::kSignedBytes ? 128 : 0);
  }

  void FillPixels(int32_t value, int64_t pixels, uint8_t* to) const {
    if (!widens_) return static_cast<void>(std::memset(to, value, pixels * pixel_bytes_));
    std::fill_n(reinterpret_cast<uint16_t*>(to), pixels * layout_.group_inputs, value);
  }

  void CopyPlanes(const uint8_t* from, int64_t plane_bytes, uint8_t* to) const {
    const int64_t channels = layout_.group_inputs;
    const int64_t width = geometry_.window.width.input;
    const int64_t step = kInterleavedBytes / channels;
    uint8_t pixels[kInterleavedBytes];
    for (int64_t x = 0; x < width; x += step) {
      const int64_t count = std::min(step, width - x);
      routines_.interleave(from + x, plane_bytes, channels, count, pixels);
      routines_.copy(pixels, count * channels, flip_, widens_, to + x * pixel_bytes_);
    }
  }

  // Copies the task's group of channels, from `pixels` pixels that start an input row.
  void CopyPixels(const TensorView& x, const Task& task, int64_t row, int64_t pixels,
                  uint8_t* to) const {
    const int64_t channels = layout_.group_inputs;
    const int64_t height = geometry_.window.height.input;
    const int64_t width = geometry_.window.width.input;
    const int64_t pitch = x.last_axis_pitch();
    if (geometry_.planar) {
      const int64_t plane = (task.image * layout_.groups + task.group) * channels;
      return CopyPlanes(x.as<uint8_t>() + (plane * height + row) * pitch, height * pitch, to);
    }
    const uint8_t* from =
        x.as<uint8_t>() + (task.image * height + row) * width * pitch + task.group * channels;
    if (pitch == channels) return routines_.copy(from, pixels * channels, flip_, widens_, to);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      routines_.copy(from + pixel * pitch, channels, flip_, widens_, to + pixel * pixel_bytes_);
    }
  }

  // Returns the corner of the band's first window.
  const uint8_t* ReadBand(const TensorView& x, const LayerFinish& finish, const Task& task,
                          uint8_t* band) const {
    if (!copies_) {
      return x.as<uint8_t>() + task.rows.begin * row_bytes_ + task.group * layout_.group_inputs;
    }
    if (geometry_.flat) {
      CopyPixels(x, task, task.rows.begin, task.rows.size(), band);
      return band;
    }
    const WindowAxis& height = geometry_.window.height;
    const WindowAxis& width = geometry_.window.width;
    const int32_t padding = EngineZeroPoint(finish);
    const int64_t padded_width = geometry_.padded_width();
    const int64_t right = width.pad_begin + width.input;
    for (int64_t index = 0; index < geometry_.InputRowsFor(task.rows.size()); ++index) {
      const int64_t row = height.first_input(task.rows.begin) + index;
      uint8_t* to = band + index * row_bytes_;
      if (height.extent() < height.stride && index % height.stride >= height.extent()) continue;
      if (row < 0 || row >= height.input || width.input == 0) {
        FillPixels(padding, padded_width, to);
        continue;
      }
      FillPixels(padding, width.pad_begin, to);
      CopyPixels(x, task, row, width.input, to + width.pad_begin * pixel_bytes_);
      FillPixels(padding, padded_width - right, to + right * pixel_bytes_);
    }
    return band;
  }

  // The corners of `count` windows from `first` on, and the last again to fill the list.
  void ListWindows(const uint8_t* band, int64_t first, int count, const uint8_t** corners) const {
    const int64_t outputs = geometry_.window.width.output;
    const int64_t row_step = geometry_.window.height.stride * row_bytes_;
    const int64_t column_step = geometry_.window.width.stride * pixel_bytes_;
    int64_t row_offset = first / outputs * row_step;
    int64_t column = first % outputs;
    for (int index = 0; index < count; ++index) {
      corners[index] = band + row_offset + column * column_step;
      if (++column < outputs) continue;
      column = 0;
      row_offset += row_step;
    }
    std::fill(corners + count, corners + kDotBlockRows, corners[count - 1]);
  }

  void SumWindows(DotBlock block, const int8_t* packed, int32_t zero_point, uint32_t* sums) const {
    block.panels = packed + layout_.GroupOffset(layout_.groups);
    block.columns = 1;
    engine_.multiply(block);
    for (int row = 0; row < block.row_count; ++row) {
      sums[row] =
          static_cast<uint32_t>(block.sums[row * kDotBlockColumns] - zero_point * layout_.depth());
    }
  }

  void MultiplyBand(const Operation& op, const LayerFinish& finish, const Task& task,
                    const uint8_t* band) const {
    const ImageWindow& window = geometry_.window;
    const int8_t* packed = op.input(fused::kQuantWeights).as<int8_t>();
    const int64_t pixels = task.rows.size() * window.width.output;
    const int64_t first_pixel =
        (task.image * window.height.output + task.rows.begin) * window.width.output;
    const uint8_t* corners[kDotBlockRows];
    uint32_t row_sums[kDotBlockRows];
    alignas(kAlignment) int32_t sums[kDotBlockRows * kDotBlockColumns];
    DotBlock block{.rows = corners,
                   .segments = segments_,
                   .lines = layout_.segment_lines(),
                   .panel_bytes = layout_.panel_bytes(),
                   .sums = sums};
    DotResults results{.zero_point = EngineZeroPoint(finish),
                       .row_sums = layout_.sums_inputs ? row_sums : nullptr};
    // Weights are taken in slices that stay in the cache while the whole band passes over them.
    const int64_t slice =
        std::max<int64_t>(kWeightSliceBytes / (4 * block.panel_bytes), 1) * kDotBlockColumns;
    for (int64_t first = task.columns.begin; first < task.columns.end; first += slice) {
      const int64_t end = std::min(first + slice, task.columns.end);
      for (int64_t pixel = 0; pixel < pixels; pixel += kDotBlockRows) {
        block.row_count = static_cast<int>(std::min<int64_t>(pixels - pixel, kDotBlockRows));
        results.first_pixel = first_pixel + pixel;
        ListWindows(band, pixel, block.row_count, corners);
        if (layout_.sums_inputs) SumWindows(block, packed, results.zero_point, row_sums);
        for (int64_t column = first; column < end; column += kDotBlockColumns) {
          block.columns = static_cast<int>(std::min<int64_t>(end - column, kDotBlockColumns));
          block.panels = packed + layout_.GroupOffset(task.group) +
                         column / kDotPanelColumns * block.panel_bytes;
          results.first_channel = task.group * layout_.group_outputs + column;
          engine_.multiply(block);
          routines_.finish(block, results, finish);
        }
      }
    }
  }

  const DotRoutines& routines_;
  const DotEngine& engine_;
  DenseGeometry geometry_;
  DenseWeightLayout layout_;
  QuantizedResult result_;
  int threads_;
  int64_t worker_bytes_;
  bool widens_;
  uint8_t flip_ = 0;
  bool copies_ = true;
  int64_t pixel_bytes_ = 0;  // These two describe what the engine reads: the copy, or the input.
  int64_t row_bytes_ = 0;
  int64_t band_rows_ = 0;  // The most output rows in a band.
  KernelVector<int64_t> segments_;
};

Variant DenseVariantOf(std::string_view id, std::string_view op_name) {
  Variant variant = QuantizedLayerVariant(id, op_name);
  variant.applies = [](const Operation& op) {
    const bool few_planes = !op.attrs->Flag("planar_input") ||
                            op.input(fused::kQuantWeights).shape[1] <= kInterleavedBytes;
    return HasConstantByteWeights(op) && few_planes &&
           (op.def->name == fused::kQuantizedMatMul || HasModestWindow(ReadImageWindow(op)));
  };
  variant.workspace_bytes = [](const Operation& op, const KernelSetup& setup) {
    return CheckedMul(DenseWorkerBytes(op), setup.threads);
  };
  variant.packed_bytes = [](const Operation& op, int) {
    return DenseWeightLayout::Of(op).size_bytes();
  };
  variant.pack = [](const Operation& op, int input, std::span<std::byte> packed,
                    Workspace scratch) {
    DenseWeightLayout::Of(op).Pack(op.input(input).as<int8_t>(), packed, scratch);
  };
  variant.pack_scratch_bytes = [](const Operation& op) {
    return DenseWeightLayout::Of(op).scratch_bytes();
  };
  variant.prepare = Prepare<QuantizedDenseKernel>;
  return variant;
}

}  // namespace

double QuantizedDenseConvNs(const Operation& op, Processor processor) {
  const ImageWindow window = TypicalWindow(op);
  const DenseWeightLayout layout = DenseWeightLayout::Of(op);
  const double pixels =
      static_cast<double>(window.batch) * window.height.output * window.width.output;
  // Each of several groups takes whole panels, however few channels it has.
  const int64_t channels = layout.groups == 1
                               ? layout.group_outputs
                               : layout.groups * RoundUp(layout.group_outputs, kDotPanelColumns);
  return ByteMultiplyAddNs(pixels * channels * layout.depth(), processor);
}

Variant QuantizedDenseConvVariant() {
  Variant variant = DenseVariantOf("int8.conv", fused::kQuantizedConv);
  variant.estimate_ns = QuantizedDenseConvNs;
  return variant;
}

Variant QuantizedMatMulVariant() {
  Variant variant = DenseVariantOf("int8.matmul", fused::kQuantizedMatMul);
  variant.estimate_ns = [](const Operation& op, Processor processor) {
    return std::max(ByteMultiplyAddNs(TypicalFlops(op) / 2, processor),
                    StreamNs(TypicalElements(op.input(fused::kQuantWeights))));
  };
  return variant;
}

}  // namespace lamina::cpu
