#include "kernels/cpu/conv/staging.h"

namespace lamina::cpu {
namespace {

// The most windows, up to the whole axis, whose staged size is at most `room`.
int64_t WindowsThatFit(const StagedAxis& staged, int64_t room, int64_t least) {
  const int64_t spare = std::max<int64_t>(room - staged.Size(1), 0);
  const int64_t whole_axis = std::max<int64_t>(staged.axis.output, 1);
  return std::min(std::max(spare / staged.window_step() + 1, least), whole_axis);
}

int64_t FloatsFor(int64_t channels, DType factors) {
  return factors == DType::kFloat32 ? channels : PairsIn(channels);
}

}  // namespace

Stager::Stager(const ImageWindow& window, bool planar, int64_t budget, DType factors)
    : height_{window.height},
      width_{window.width},
      channels_(window.input_channels / window.groups),
      pixel_floats_(FloatsFor(channels_, factors)),
      planar_(planar),
      factors_(factors) {
  const auto leaves_gaps = [](const WindowAxis& axis) { return axis.stride > axis.kernel; };
  const auto is_dilated = [](const WindowAxis& axis) { return axis.extent() > axis.kernel; };
  width_.gathers = leaves_gaps(window.width) || is_dilated(window.width);

  // Enough pixels to fill two tiles, however much room that takes.
  constexpr int64_t kLeastColumns = 16;
  block_columns_ =
      WindowsThatFit(width_, budget / pixel_floats_ / window.height.kernel, kLeastColumns);
  const int64_t staged_rows = budget / RowFloats(block_columns_);
  const bool whole_rows = block_columns_ == window.width.output;
  height_.gathers =
      leaves_gaps(window.height) ||
      (is_dilated(window.height) && (!whole_rows || 2 * window.height.extent() > staged_rows));
  if (whole_rows) block_rows_ = WindowsThatFit(height_, staged_rows, 1);
}

PackedLayout Stager::WeightLayout(const ImageWindow& window, DType factors) {
  const int64_t channels = window.input_channels / window.groups;
  return {.depth = window.width.kernel * FloatsFor(channels, factors),
          .columns = window.output_channels / window.groups,
          .segments = window.height.kernel};
}

int64_t Stager::floats() const {
  return RoundUp(CheckedMul(height_.Size(block_rows_), RowFloats(block_columns_)), kPanelColumns);
}

void Stager::StageRun(const StagingRoutines& routines, const SourceRow& row, int64_t first,
                      int64_t step, int64_t count, Pixels<float> to) const {
  const auto [begin, end] = StepsInside(first, step, count, width_.axis.input);
  if (begin > 0) routines.clear(to, begin, pixel_floats_);
  if (end < count) routines.clear({to.at(end), to.pitch}, count - end, pixel_floats_);
  if (begin == end) return;

  const Pixels<const float> from = {row.pixels.at(first + begin * step), row.pixels.pitch * step};
  to.data = to.at(begin);
  if (factors_ != DType::kFloat32) {
    const RowsToRound job = {factors_, from.data,   from.pitch, to.data,
                             to.pitch, end - begin, channels_,  row.scale};
    if (planar_ || channels_ == 1) return routines.rounding->round_planes(job, row.plane_pitch);
    routines.rounding->round_rows(job);
  } else if (planar_ && channels_ > 1) {
    routines.interleave(from, row.plane_pitch, to, end - begin, channels_, row.scale);
  } else {
    routines.copy(from, to, end - begin, channels_, row.scale);
  }
}

void Stager::StageRow(const StagingRoutines& routines, const SourceRow& row, Span columns,
                      float* staged) const {
  const WindowAxis& axis = width_.axis;
  const int64_t first = axis.first_input(columns.begin);
  if (!width_.gathers) {
    return StageRun(routines, row, first, 1, width_.Size(columns.size()), {staged, pixel_floats_});
  }
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    StageRun(routines, row, first + tap * axis.dilation, axis.stride, columns.size(),
             {staged + tap * pixel_floats_, axis.kernel * pixel_floats_});
  }
}

void Stager::Stage(const StagingRoutines& routines, const ImageOperands& operands, int64_t group,
                   Span rows, Span columns, float* staged, Gemm& gemm) const {
  const int64_t row_floats = RowFloats(columns.size());
  gemm.rows = rows.size() * columns.size();
  gemm.a = staged;
  gemm.a_pitch = width_.window_step() * pixel_floats_;
  gemm.segment_pitch = height_.tap_step() * row_floats;
  gemm.line_rows = columns.size();
  gemm.line_pitch = height_.window_step() * row_floats;

  const int64_t height = height_.axis.input;
  const int64_t width = width_.axis.input;
  const int64_t channel = group * channels_;
  const Pixels<const float> input = operands.input;
  SourceRow row = {.plane_pitch = height * input.pitch};
  if (operands.input_scale != nullptr) row.scale = operands.input_scale + channel;
  const int64_t staged_rows = height_.Size(rows.size());
  for (int64_t index = 0; index < staged_rows; ++index, staged += row_floats) {
    const int64_t y = height_.Source(rows.begin, index);
    if (y < 0 || y >= height || width == 0) {
      routines.clear({staged, row_floats}, 1, row_floats);
      continue;
    }
    row.pixels = planar_ ? Pixels<const float>{input.at(channel * height + y), 1}
                         : Pixels<const float>{input.at(y * width) + channel, input.pitch};
    StageRow(routines, row, columns, staged);
  }
}

}  // namespace lamina::cpu
