#include "kernels/cpu/conv/transposed.h"

#include <vector>

#include "kernels/cpu/conv/staging.h"
#include "kernels/cpu/simd/activate.h"
#include "kernels/estimates.h"

namespace lamina::cpu {
namespace {

// The inputs that reach `outputs` through `tap`.
Span InputsThroughTap(const WindowAxis& axis, Span outputs, int64_t tap) {
  const int64_t first = axis.first_input(0) + tap * axis.dilation - outputs.begin;
  return StepsInside(first, axis.stride, axis.input, outputs.size());
}

// The packed weights are one matrix per group and kernel row, from input channel to (x, output
// channel). Depthwise ones need no product, and are [y][x][channel].
struct TransposedWeights {
  explicit TransposedWeights(const ImageWindow& window)
      : group_outputs(window.output_channels / window.groups),
        layout{.depth = window.input_channels / window.groups,
               .columns = window.width.kernel * group_outputs},
        depthwise(layout.depth == 1 && group_outputs == 1),
        floats(CheckedMul(window.groups * window.height.kernel,
                          depthwise ? window.width.kernel : layout.floats())) {}

  int64_t group_outputs;
  PackedLayout layout;
  bool depthwise;
  int64_t floats;
};

void PackTransposed(const Operation& op, int input, std::span<std::byte> packed,
                    Workspace scratch) {
  const ImageWindow window = ReadImageWindow(op);
  const TransposedWeights weights(window);
  const GemmRoutines& routines = SelectGemmRoutines(NativeTarget());
  const int64_t taps = window.height.kernel * window.width.kernel;
  const float* from = op.input(input).as<float>();
  auto* to = reinterpret_cast<float*>(packed.data());
  if (weights.depthwise)
    return routines.transpose(from, taps, window.groups, taps, to, window.groups);

  const PackedLayout& layout = weights.layout;
  const int64_t input_floats = taps * weights.group_outputs;
  // [input][y][x][output]
  const std::span<float> by_tap = scratch.Take<float>(layout.depth * input_floats);
  for (int64_t group = 0; group < window.groups; ++group) {
    for (int64_t channel = 0; channel < layout.depth; ++channel, from += input_floats) {
      routines.transpose(from, taps, weights.group_outputs, taps,
                         by_tap.data() + channel * input_floats, weights.group_outputs);
    }
    for (int64_t y = 0; y < window.height.kernel; ++y, to += layout.floats()) {
      routines.pack({by_tap.data() + y * layout.columns, input_floats}, layout, to);
    }
  }
}

// The largest block of output that a thread takes, and the most input pixels that reach it through
// one kernel row. Those are whole rows, or a part of one.
struct TransposedBlock {
  explicit TransposedBlock(const ImageWindow& window) {
    constexpr int64_t kTermFloats = 32 * 1024;
    const TransposedWeights weights(window);
    const WindowAxis& height = window.height;
    const WindowAxis& width = window.width;
    const int64_t room = std::max<int64_t>(kTermFloats / weights.layout.columns, 48);
    const int64_t input_rows = std::max<int64_t>(room / std::max<int64_t>(width.input, 1), 1);
    rows = CheckedMul(input_rows, std::min(height.stride, height.output));
    columns = width.input <= room ? width.output : CheckedMul(room, width.stride);
    const int64_t pixels = std::min(input_rows, height.input) *
                           std::min(width.input, room + width.extent() / width.stride + 1);
    term_floats =
        weights.depthwise ? 0 : RoundUp(CheckedMul(pixels, weights.layout.columns), kPanelColumns);
  }

  int64_t rows;
  int64_t columns;
  int64_t term_floats;
};

class TransposedKernel final : public Kernel {
 public:
  TransposedKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectGemmRoutines(options.isa)),
        staging_(SelectStagingRoutines(options.isa)),
        activate_(SelectActivateRoutines(options.isa)),
        window_(ReadImageWindow(op)),
        weights_(window_),
        block_(window_),
        activation_(Activation::Read(*op.attrs)),
        threads_(UsefulThreads(op.def->flops(op), options.threads)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const int64_t height = window_.height.output;
    const int64_t width = window_.width.output;
    const int64_t row_blocks = std::min(height, RoundUp(CeilDiv(height, block_.rows), threads_));
    const int64_t column_blocks = CeilDiv(width, block_.columns);
    auto* scratch = reinterpret_cast<float*>(context.workspace.data());
    RunTasks(context.pool, threads_, window_.batch * row_blocks * column_blocks,
             [&](int64_t task, int worker) {
               const Span columns = EvenPart(width, column_blocks, TakeDigit(task, column_blocks));
               const Span rows = EvenPart(height, row_blocks, TakeDigit(task, row_blocks));
               RunBlock(ImageOperands::Of(op, window_, task), rows, columns,
                        scratch + worker * block_.term_floats);
             });
  }

 private:
  // Values for a rectangle of input pixels, whose rows are `row_pixels` apart.
  struct Terms {
    Pixels<const float> first;
    int64_t row_pixels;
    Span rows;
    Span columns;
  };

  Pixels<float> OutputAt(const ImageOperands& operands, int64_t y, int64_t x) const {
    return {operands.output.at(y * window_.width.output + x), operands.output.pitch};
  }

  void RunBlock(const ImageOperands& operands, Span rows, Span columns, float* scratch) const {
    const int64_t channels = window_.output_channels;
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const Pixels<float> row = OutputAt(operands, y, columns.begin);
      if (operands.bias == nullptr) {
        staging_.clear(row, columns.size(), channels);
      } else {
        staging_.copy({operands.bias, 0}, row, columns.size(), channels, nullptr);
      }
    }
    for (int64_t tap = 0; tap < window_.height.kernel; ++tap) {
      AddKernelRow(operands, tap, rows, columns, scratch);
    }
    for (int64_t y = rows.begin; y < rows.end; ++y) {
      const Pixels<float> row = OutputAt(operands, y, columns.begin);
      activate_.activate(activation_, row.data, row.data, channels, columns.size(), row.pitch);
    }
  }

  void AddKernelRow(const ImageOperands& operands, int64_t y_tap, Span rows, Span columns,
                    float* scratch) const {
    const WindowAxis& width = window_.width;
    Terms terms = {.row_pixels = width.input,
                   .rows = InputsThroughTap(window_.height, rows, y_tap),
                   .columns = {0, width.input}};
    if (terms.rows.size() == 1) {
      terms.columns = {InputsThroughTap(width, columns, width.kernel - 1).begin,
                       InputsThroughTap(width, columns, 0).end};
    }
    const int64_t pixels = terms.rows.size() * terms.columns.size();
    if (pixels == 0) return;
    const float* input = operands.input.at(terms.rows.begin * width.input + terms.columns.begin);

    if (weights_.depthwise) {
      terms.first = {input, operands.input.pitch};
      for (int64_t x_tap = 0; x_tap < width.kernel; ++x_tap) {
        AddTap(operands, terms, y_tap, x_tap, columns, {0, window_.groups},
               operands.weights + (y_tap * width.kernel + x_tap) * window_.groups);
      }
      return;
    }
    const PackedLayout& layout = weights_.layout;
    const int64_t outputs = weights_.group_outputs;
    for (int64_t group = 0; group < window_.groups; ++group) {
      routines_.multiply(
          {.rows = pixels,
           .a = input + group * layout.depth,
           .a_pitch = operands.input.pitch,
           .b = operands.weights + (group * window_.height.kernel + y_tap) * layout.floats(),
           .layout = layout,
           .c = scratch,
           .c_pitch = layout.columns});
      for (int64_t x_tap = 0; x_tap < width.kernel; ++x_tap) {
        terms.first = {scratch + x_tap * outputs, layout.columns};
        AddTap(operands, terms, y_tap, x_tap, columns, {group * outputs, (group + 1) * outputs},
               nullptr);
      }
    }
  }

  void AddTap(const ImageOperands& operands, const Terms& terms, int64_t y_tap, int64_t x_tap,
              Span columns, Span channels, const float* scale) const {
    const WindowAxis& height = window_.height;
    const WindowAxis& width = window_.width;
    const Span inputs = InputsThroughTap(width, columns, x_tap);
    if (inputs.size() == 0) return;
    for (int64_t row = terms.rows.begin; row < terms.rows.end; ++row) {
      const int64_t pixel =
          (row - terms.rows.begin) * terms.row_pixels + inputs.begin - terms.columns.begin;
      const Pixels<float> to = OutputAt(operands, height.first_input(row) + y_tap * height.dilation,
                                        width.first_input(inputs.begin) + x_tap * width.dilation);
      staging_.add({terms.first.at(pixel), terms.first.pitch},
                   {to.data + channels.begin, to.pitch * std::min(width.stride, width.output)},
                   inputs.size(), channels.size(), scale);
    }
  }

  const GemmRoutines& routines_;
  const StagingRoutines& staging_;
  const ActivateRoutines& activate_;
  ImageWindow window_;
  TransposedWeights weights_;
  TransposedBlock block_;
  Activation activation_;
  int threads_;
};

// It skips the kernel rows whose outputs are cropped away.
double TransposedFlops(const Operation& op) {
  const ImageWindow window = ReadImageWindow(op);
  WindowAxis reversed = window.height;
  std::swap(reversed.input, reversed.output);
  const int64_t weights_per_row = op.input(fused::kConvWeights).count() / window.height.kernel;
  return 2.0 * window.batch * reversed.TapsInside() * window.width.input * weights_per_row;
}

}  // namespace

constinit const Variant kTransposedConv = {
    .id = "conv.transposed",
    .op = fused::kConvTranspose,
    .applies = HasPackableWeights,
    .estimate_ns = PerProductNs<2>,
    .workspace_bytes =
        [](const Operation& op, const KernelSetup& setup) {
          const TransposedBlock block(ReadImageWindow(op));
          return Workspace::BytesFor<float>(CheckedMul(block.term_floats, setup.threads));
        },
    .flops = TransposedFlops,
    .packed_inputs = {fused::kConvWeights},
    .packed_bytes =
        [](const Operation& op, int) {
          return CheckedMul(TransposedWeights(ReadImageWindow(op)).floats, sizeof(float));
        },
    .pack = PackTransposed,
    .pack_scratch_bytes =
        [](const Operation& op) {
          const TensorView& weights = op.input(fused::kConvWeights);
          return Workspace::BytesFor<float>(weights.count() / ReadImageWindow(op).groups);
        },
    .packing_attributes = "group",
    .pitched_inputs = {fused::kConvX},
    .pitched_output = true,
    .prepare = Prepare<TransposedKernel>};

}  // namespace lamina::cpu
