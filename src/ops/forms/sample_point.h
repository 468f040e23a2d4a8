#pragma once

#include <array>
#include <span>

#include "ops/forms/resize.h"

namespace lamina {

enum class SamplePadding { kZeros, kBorder, kReflection };

// The taps around one point of an image, built an axis at a time.
class SamplePoint {
 public:
  SamplePoint(ResizeMode mode, SamplePadding padding, bool align_corners)
      : mode_(mode), padding_(padding), align_corners_(align_corners) {}
  static SamplePoint ForGridSample(const Operation& op);  // Checks the attributes.

  void SetAxis(int axis, double coordinate, int64_t size);
  // Sets every axis. `index` counts the points of all a GridSample's images.
  void MoveToGridPoint(const Operation& op, int64_t index);

  int taps_per_axis() const;
  std::span<const SampleTap> taps(int axis) const {
    return std::span(taps_[axis]).first(taps_per_axis());
  }
  double Read(const TensorView& x, int64_t image, int64_t channel) const;

 private:
  SampleTap Padded(int64_t index, int64_t size, double weight) const;

  ResizeMode mode_;
  SamplePadding padding_;
  bool align_corners_;
  std::array<std::array<SampleTap, 4>, Shape::kMaxRank> taps_;
};

}  // namespace lamina
