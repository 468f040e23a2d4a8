#include "kernels/cpu/conv/channels_first.h"

#include "kernels/cpu/conv/staging.h"
#include "kernels/estimates.h"

namespace lamina::cpu {
namespace {

struct ChannelsFirstPlan {
  // Together these keep the windows and their packed copy in the second-level cache.
  static constexpr int64_t kBlockPositions = 128;
  static constexpr int64_t kBlockDepth = 256;

  explicit ChannelsFirstPlan(const Operation& op) {
    const ImageShape image = ImageShape::Of(op.input(0).shape, ChannelOrder::kFirst);
    const ImageShape weights = ImageShape::Of(op.input(1).shape, ChannelOrder::kFirst);
    window = ReadWindow(*op.attrs, image.spatial, weights.spatial);
    groups = op.attrs->Int("group", 1);
    group_inputs = weights.channels;
    group_outputs = weights.batch / groups;
    taps = window.Count(&WindowAxis::kernel);
    plane_floats = window.Count(&WindowAxis::input);
    positions = window.Count(&WindowAxis::output);
    block_channels = std::max<int64_t>(std::min(kBlockDepth / taps, group_inputs), 1);
    block_floats = CheckedMul(CheckedMul(block_channels, taps), kBlockPositions);
  }

  Window window;
  int64_t groups;
  int64_t group_inputs;
  int64_t group_outputs;
  int64_t taps;
  int64_t plane_floats;
  int64_t positions;
  int64_t block_channels;
  int64_t block_floats;
};

class ChannelsFirstKernel final : public Kernel {
 public:
  ChannelsFirstKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectGemmRoutines(options.isa)),
        staging_(SelectStagingRoutines(options.isa)),
        plan_(op),
        threads_(UsefulThreads(op.def->flops(op) / 2, options.threads)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const int64_t blocks = CeilDiv(plan_.positions, ChannelsFirstPlan::kBlockPositions);
    auto* scratch = reinterpret_cast<float*>(context.workspace.data());
    const int64_t tasks = op.output(0).shape[0] * plan_.groups * blocks;
    RunTasks(context.pool, threads_, tasks, [&](int64_t task, int worker) {
      const Span positions =
          EvenPart(plan_.positions, blocks, TakeDigit(task, blocks), kPanelColumns);
      RunBlock(op, task, positions, scratch + worker * 2 * plan_.block_floats);
    });
  }

 private:
  // `part` counts the groups of all images.
  void RunBlock(const Operation& op, int64_t part, Span positions, float* windows) const {
    const int64_t first_output = part % plan_.groups * plan_.group_outputs;
    float* output =
        op.output(0).as<float>() + part * plan_.group_outputs * plan_.positions + positions.begin;
    for (int64_t row = 0; row < plan_.group_outputs; ++row) {
      const float bias = op.has_input(2) ? op.input(2).as<float>()[first_output + row] : 0;
      std::fill_n(output + row * plan_.positions, positions.size(), bias);
    }

    float* packed = windows + plan_.block_floats;
    const int64_t filter_floats = plan_.group_inputs * plan_.taps;
    for (int64_t channel = 0; channel < plan_.group_inputs; channel += plan_.block_channels) {
      const int64_t channels = std::min(plan_.block_channels, plan_.group_inputs - channel);
      const PackedLayout layout = {.depth = channels * plan_.taps, .columns = positions.size()};
      GatherWindows(
          op.input(0).as<float>() + (part * plan_.group_inputs + channel) * plan_.plane_floats,
          channels, positions, windows);
      routines_.pack({windows, positions.size()}, layout, packed);
      routines_.multiply(
          {.rows = plan_.group_outputs,
           .a = op.input(1).as<float>() + first_output * filter_floats + channel * plan_.taps,
           .a_pitch = filter_floats,
           .b = packed,
           .layout = layout,
           .c = output,
           .c_pitch = plan_.positions,
           .residual = output,
           .residual_pitch = plan_.positions,
           .next_b = packed});
    }
  }

  // Fills [channel][tap][position], a run along the last axis at a time.
  void GatherWindows(const float* planes, int64_t channels, Span positions, float* windows) const {
    const WindowAxis& width = plan_.window.axes[plan_.window.rank - 1];
    const int64_t channel_floats = plan_.taps * positions.size();
    staging_.clear({windows, channel_floats}, channels, channel_floats);
    for (int64_t position = positions.begin; position < positions.end;) {
      const int64_t x = position % width.output;
      const Span run = {x, std::min(width.output, x + positions.end - position)};
      for (int64_t tap = 0; tap < plan_.taps; tap += width.kernel) {
        const std::optional<int64_t> row = InputRow(position / width.output, tap / width.kernel);
        for (int64_t x_tap = 0; row && x_tap < width.kernel; ++x_tap) {
          float* to = windows + (tap + x_tap) * positions.size() + position - positions.begin;
          GatherRun({planes + *row * width.input, plan_.plane_floats}, x_tap, run,
                    {to, channel_floats}, channels);
        }
      }
      position += run.size();
    }
  }

  // Rows are counted over every axis but the last. Nothing if this one lies in the padding.
  std::optional<int64_t> InputRow(int64_t output_row, int64_t kernel_row) const {
    int64_t row = 0;
    int64_t rows_per_step = 1;
    for (int index = plan_.window.rank - 2; index >= 0; --index) {
      const WindowAxis& axis = plan_.window.axes[index];
      const int64_t input = axis.first_input(TakeDigit(output_row, axis.output)) +
                            TakeDigit(kernel_row, axis.kernel) * axis.dilation;
      if (input < 0 || input >= axis.input) return std::nullopt;
      row += input * rows_per_step;
      rows_per_step *= axis.input;
    }
    return row;
  }

  // In `from` and `to`, each "pixel" is one channel's row.
  void GatherRun(Pixels<const float> from, int64_t tap, Span run, Pixels<float> to,
                 int64_t channels) const {
    const WindowAxis& width = plan_.window.axes[plan_.window.rank - 1];
    const int64_t first = width.first_input(run.begin) + tap * width.dilation;
    const Span inside = StepsInside(first, width.stride, run.size(), width.input);
    if (inside.size() == 0) return;
    from.data += first + inside.begin * width.stride;
    to.data += inside.begin;
    if (width.stride == 1) return staging_.copy(from, to, channels, inside.size(), nullptr);
    staging_.interleave(from, width.stride, to, channels, inside.size(), nullptr);
  }

  const GemmRoutines& routines_;
  const StagingRoutines& staging_;
  ChannelsFirstPlan plan_;
  int threads_;
};

}  // namespace

constinit const Variant kChannelsFirstConv = {
    .id = "conv.channels_first",
    .op = "Conv",
    .applies = [](const Operation& op) { return op.input(0).dtype == DType::kFloat32; },
    .estimate_ns = PerProductNs<2>,
    .workspace_bytes =
        [](const Operation& op, const KernelSetup& setup) {
          return Workspace::BytesFor<float>(
              CheckedMul(ChannelsFirstPlan(op).block_floats, 2 * setup.threads));
        },
    .prepare = Prepare<ChannelsFirstKernel>};

}  // namespace lamina::cpu
