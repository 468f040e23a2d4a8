#include "kernels/cpu/conv/staging.h"

namespace lamina::cpu {
namespace {

// The most windows, up to the whole axis, whose staged size is at most `room`.
int64_t WindowsThatFit(const StagedAxis& staged, int64_t room, int64_t least) {
  const int64_t spare = std::max<int64_t>(room - staged.Size(1), 0);
  const int64_t whole_axis = std::max<int64_t>(staged.axis.output, 1);
  return std::min(std::max(spare / staged.window_step() + 1, least), whole_axis);
}

// Copies the positions first, first + step, ... of an input row, with zeros for the padding.
void StageRun(const StagingRoutines& routines, Pixels<const float> row, int64_t width,
              int64_t first, int64_t step, int64_t count, int64_t channels, const float* scale,
              Pixels<float> to) {
  const auto positions_before = [&](int64_t limit) {
    if (limit <= first) return int64_t{0};
    return std::min(count, step == 1 ? limit - first : CeilDiv(limit - first, step));
  };
  const int64_t begin = positions_before(0);
  const int64_t end = positions_before(width);
  if (begin > 0) routines.clear(to, begin, channels);
  if (begin < end) {
    routines.copy({row.at(first + begin * step), end - begin > 1 ? row.pitch * step : row.pitch},
                  {to.at(begin), to.pitch}, end - begin, channels, scale);
  }
  if (end < count) routines.clear({to.at(end), to.pitch}, count - end, channels);
}

}  // namespace

Stager::Stager(const ImageWindow& window, bool planar, int64_t budget)
    : height_{window.height},
      width_{window.width},
      channels_(window.input_channels / window.groups),
      planar_(planar) {
  const auto leaves_gaps = [](const WindowAxis& axis) { return axis.stride > axis.kernel; };
  const auto is_dilated = [](const WindowAxis& axis) { return axis.extent() > axis.kernel; };
  width_.gathers = leaves_gaps(window.width) || is_dilated(window.width);

  // Enough pixels to fill two tiles, however much room that takes.
  constexpr int64_t kLeastColumns = 16;
  block_columns_ = WindowsThatFit(width_, budget / channels_ / window.height.kernel, kLeastColumns);
  const int64_t staged_rows = budget / RowFloats(block_columns_);
  const bool whole_rows = block_columns_ == window.width.output;
  height_.gathers = leaves_gaps(window.height) ||
                    (is_dilated(window.height) &&
                     (planar || !whole_rows || 2 * window.height.extent() > staged_rows));
  if (whole_rows) block_rows_ = WindowsThatFit(height_, staged_rows, 1);
}

PackedLayout Stager::WeightLayout(const ImageWindow& window, bool planar) {
  const int64_t channels = window.input_channels / window.groups;
  return {.depth = window.width.kernel * (planar ? 1 : channels),
          .columns = window.output_channels / window.groups,
          .segments = window.height.kernel * (planar ? channels : 1)};
}

int64_t Stager::floats() const {
  return RoundUp(CheckedMul(height_.Size(block_rows_), RowFloats(block_columns_)), kPanelColumns);
}

void Stager::StageRow(const StagingRoutines& routines, Pixels<const float> row, int64_t channels,
                      const float* scale, Span columns, float* staged) const {
  const WindowAxis& axis = width_.axis;
  const int64_t first = axis.first_input(columns.begin);
  if (!width_.gathers) {
    return StageRun(routines, row, axis.input, first, 1, width_.Size(columns.size()), channels,
                    scale, {staged, channels});
  }
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    StageRun(routines, row, axis.input, first + tap * axis.dilation, axis.stride, columns.size(),
             channels, scale, {staged + tap * channels, axis.kernel * channels});
  }
}

void Stager::Stage(const StagingRoutines& routines, const ImageOperands& operands, int64_t group,
                   Span rows, Span columns, float* staged, Gemm& gemm) const {
  const int64_t row_floats = RowFloats(columns.size());
  const int64_t plane_floats = width_.Size(columns.size());
  gemm.rows = rows.size() * columns.size();
  gemm.a = staged;
  gemm.a_pitch = width_.window_step() * (planar_ ? 1 : channels_);
  gemm.segment_pitch = planar_ ? plane_floats : height_.tap_step() * row_floats;
  gemm.line_rows = columns.size();
  gemm.line_pitch = height_.window_step() * row_floats;

  const int64_t height = height_.axis.input;
  const int64_t width = width_.axis.input;
  const int64_t first_channel = group * channels_;
  const float* scale = operands.input_scale != nullptr ? operands.input_scale + first_channel : nullptr;
  const int64_t staged_rows = height_.Size(rows.size());
  for (int64_t index = 0; index < staged_rows; ++index, staged += row_floats) {
    const int64_t y = height_.Source(rows.begin, index);
    if (y < 0 || y >= height || width == 0) {
      routines.clear({staged, row_floats}, 1, row_floats);
    } else if (!planar_) {
      StageRow(routines, {operands.input.at(y * width) + first_channel, operands.input.pitch},
               channels_, scale, columns, staged);
    } else {
      for (int64_t channel = 0; channel < channels_; ++channel) {
        const float* row = operands.input.at((first_channel + channel) * height + y);
        StageRow(routines, {row, 1}, 1, scale != nullptr ? scale + channel : nullptr, columns,
                 staged + channel * plane_floats);
      }
    }
  }
}

}  // namespace lamina::cpu
