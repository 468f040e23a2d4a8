#include "ops/forms/sample_point.h"

#include <cmath>

#include "ops/operands.h"

namespace lamina {

SamplePoint SamplePoint::ForGridSample(const Operation& op) {
  constexpr ResizeMode kModes[] = {ResizeMode::kLinear, ResizeMode::kLinear, ResizeMode::kNearest,
                                   ResizeMode::kCubic, ResizeMode::kCubic};
  return {
      kModes[ReadChoice(op, "mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
      static_cast<SamplePadding>(ReadChoice(op, "padding_mode", {"zeros", "border", "reflection"})),
      op.attrs->Flag("align_corners")};
}

int SamplePoint::taps_per_axis() const {
  if (mode_ == ResizeMode::kNearest) return 1;
  return mode_ == ResizeMode::kCubic ? 4 : 2;
}

void SamplePoint::SetAxis(int axis, double coordinate, int64_t size) {
  constexpr double kFarAway = 1e15;  // Beyond any image, yet a whole number in an int64.
  coordinate = coordinate > -kFarAway ? std::min(coordinate, kFarAway) : -kFarAway;
  if (mode_ == ResizeMode::kNearest) coordinate = std::nearbyint(coordinate);
  const int count = taps_per_axis();
  const int64_t first = static_cast<int64_t>(std::floor(coordinate)) - (count - 1) / 2;
  for (int tap = 0; tap < count; ++tap) {
    const double distance = std::abs(static_cast<double>(first + tap) - coordinate);
    const double weight = count == 4 ? CubicWeight(distance, -0.75) : 1 - distance;
    taps_[axis][tap] = Padded(first + tap, size, weight);
  }
}

void SamplePoint::MoveToGridPoint(const Operation& op, int64_t index) {
  const TensorView& grid = op.input(1);
  const int axes = op.input(0).rank() - 2;
  for (int axis = 0; axis < axes; ++axis) {
    // The grid lists the last axis first. Ties must round as they do in float32.
    const double unit = grid.DoubleAt((index + 1) * axes - 1 - axis) + 1;
    const int64_t size = op.input(0).shape[axis + 2];
    const auto extent = static_cast<double>(size);
    const double at = align_corners_ ? unit / 2 * (extent - 1) : (unit * extent - 1) / 2;
    SetAxis(axis, grid.dtype == DType::kFloat32 ? static_cast<float>(at) : at, size);
  }
}

double SamplePoint::Read(const TensorView& x, int64_t image, int64_t channel) const {
  std::array<std::span<const SampleTap>, Shape::kMaxRank> all;
  for (int axis = 0; axis < x.rank() - 2; ++axis) all[axis] = taps(axis);
  return Interpolate(x, image * x.shape[1] + channel, std::span(all).first(x.rank() - 2));
}

SampleTap SamplePoint::Padded(int64_t index, int64_t size, double weight) const {
  if (index >= 0 && index < size) return {index, weight};
  if (padding_ == SamplePadding::kZeros || size == 0) return {};
  if (padding_ == SamplePadding::kBorder || size == 1) return {index < 0 ? 0 : size - 1, weight};
  const int64_t period = align_corners_ ? 2 * (size - 1) : 2 * size;
  const int64_t phase = (index % period + period) % period;
  return {phase < size ? phase : period - phase - (align_corners_ ? 0 : 1), weight};
}

}  // namespace lamina
