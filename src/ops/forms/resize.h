#pragma once

#include <array>
#include <span>

#include "ops/op.h"

namespace lamina {

// These three are in the order of their attributes' choices.
enum class ResizeMode { kNearest, kLinear, kCubic };
enum class ResizeMapping {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNearest,
  kCropAndResize,
};
enum class ResizeRounding {
  kRoundPreferFloor,
  kRoundPreferCeil,
  kFloor,
  kCeil,
  kLegacy,  // Before opset 11: down when enlarging, and up when shrinking.
};

struct ResizeAxis {
  int64_t input = 1;
  int64_t output = 1;
  float scale = 1;
  float exact_output = 1;  // Before it was rounded to a whole number.
  float roi_start = 0;
  float roi_end = 1;

  bool unchanged() const { return input == output && scale == 1 && roi_start == 0 && roi_end == 1; }
};

// One input position's share of an interpolated value.
struct SampleTap {
  int64_t index = 0;
  double weight = 0;
};

// A Resize or Upsample of any opset.
struct Resizing {
  ResizeMode mode = ResizeMode::kNearest;
  ResizeMapping mapping = ResizeMapping::kAsymmetric;
  ResizeRounding rounding = ResizeRounding::kLegacy;
  bool antialias = false;
  bool exclude_outside = false;
  float cubic_a = 0;
  float extrapolation_value = 0;
  std::array<ResizeAxis, Shape::kMaxRank> axes;  // One for each of the input's.

  // Checks the operation. An output size is unknown where the input's, or the scales or sizes, are.
  // The region of interest is read only if its value is known.
  static Resizing Read(const Operation& op);

  // The rest need known sizes. Where output `position` lies in the input.
  float Source(const ResizeAxis& axis, int64_t position) const;
  // Whether it lies outside a cropped input, and so takes the extrapolation value.
  bool Extrapolates(const ResizeAxis& axis, int64_t position) const;
  int64_t Nearest(const ResizeAxis& axis, int64_t position) const;
  // Fills `taps`, which holds TapCount, for any mode. Every index is inside the input.
  int64_t TapCount(const ResizeAxis& axis) const;
  void FillTaps(const ResizeAxis& axis, int64_t position, std::span<SampleTap> taps) const;
};

// Keys's cubic convolution kernel.
double CubicWeight(double distance, double a);

// Interpolates over the last `taps.size()` axes of `x`, within the block numbered `block` of those
// before them. Taps of weight 0 are not read.
double Interpolate(const TensorView& x, int64_t block,
                   std::span<const std::span<const SampleTap>> taps);

}  // namespace lamina
