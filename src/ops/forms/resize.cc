#include "ops/forms/resize.h"

#include <algorithm>
#include <cmath>

#include "ops/operands.h"

namespace lamina {
namespace {

constexpr int kResizeRoi = 1;
constexpr int kResizeSizes = 3;
constexpr double kMaxResizedSize = 1e12;

// Exporters write an input that they do not use as an empty tensor.
bool GivesResizeList(const Operation& op, int input) {
  return op.has_input(input) && ListLength(op, input) != 0;
}

void ReadResizeAttributes(const Operation& op, Resizing& resizing) {
  const std::string_view mode = op.attrs->String("mode", "nearest");
  resizing.mode =
      mode == "bilinear"
          ? ResizeMode::kLinear
          : static_cast<ResizeMode>(ReadChoice(op, "mode", {"nearest", "linear", "cubic"}));
  if (op.opset < 11 || op.def->name == "Upsample") return;
  resizing.mapping = static_cast<ResizeMapping>(
      ReadChoice(op, "coordinate_transformation_mode",
                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                  "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  resizing.rounding = static_cast<ResizeRounding>(
      ReadChoice(op, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  resizing.antialias = op.attrs->Flag("antialias");
  resizing.exclude_outside = op.attrs->Flag("exclude_outside");
  resizing.cubic_a = op.attrs->Float("cubic_coeff_a", -0.75F);
  resizing.extrapolation_value = op.attrs->Float("extrapolation_value", 0);
}

IntList ResizedAxes(const Operation& op) {
  const int rank = op.input(0).rank();
  if (op.attrs->Has("axes")) return NormalizeAxes(op.attrs->Ints("axes"), rank);
  IntList axes;
  for (int axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

// The product is taken in float32, as exporters take it: 10 * 0.7 must give 7.
void ScaleResizeAxis(float scale, float rounding, ResizeAxis& axis) {
  if (!(scale > 0) || std::isinf(scale)) ThrowInvalid("a scale of {} is not allowed", scale);
  axis.scale = scale;
  axis.exact_output = scale * static_cast<float>(axis.input);
  if (scale == 1 || !IsKnown(axis.input)) {
    axis.output = scale == 1 ? axis.input : kUnknownDim;
    return;
  }
  if (axis.exact_output > kMaxResizedSize) ThrowOverLimit("a scale of {} is too large", scale);
  axis.output = static_cast<int64_t>(axis.exact_output + rounding);
}

void ApplyResizeSizes(const Operation& op, const IntList& axes, Resizing& resizing) {
  const int policy =
      ReadChoice(op, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  float common_scale = policy == 1 ? HUGE_VALF : 0;
  bool inputs_known = true;
  for (int index = 0; index < axes.size(); ++index) {
    ResizeAxis& axis = resizing.axes[axes[index]];
    const int64_t size = op.input(kResizeSizes).IntAt(index);
    if (size < 0 || (size > 0 && axis.input == 0)) {
      ThrowInvalid("a size of {} cannot be resized to {}", axis.input, size);
    }
    axis.output = policy == 0 ? size : kUnknownDim;
    axis.exact_output = static_cast<float>(size);
    if (axis.input > 0) axis.scale = axis.exact_output / static_cast<float>(axis.input);
    inputs_known = inputs_known && IsKnown(axis.input);
    common_scale =
        policy == 1 ? std::min(common_scale, axis.scale) : std::max(common_scale, axis.scale);
  }
  if (policy == 0 || !inputs_known) return;
  for (const int64_t axis : axes) ScaleResizeAxis(common_scale, 0.5F, resizing.axes[axis]);
}

void ReadResizeTargets(const Operation& op, const IntList& axes, Resizing& resizing) {
  for (const int64_t axis : axes) resizing.axes[axis].output = kUnknownDim;
  if (op.attrs->Has("scales")) {
    const std::span<const float> scales = op.attrs->Floats("scales");
    if (std::ssize(scales) != axes.size()) ThrowInvalid("it needs one scale for each axis");
    for (const int64_t axis : axes) ScaleResizeAxis(scales[axis], 0, resizing.axes[axis]);
    return;
  }
  const int scales = op.opset < 11 || op.def->name == "Upsample" ? 1 : 2;
  const bool by_scales = GivesResizeList(op, scales);
  if (by_scales == GivesResizeList(op, kResizeSizes)) {
    if (by_scales && !(IsKnown(ListLength(op, scales)) && IsKnown(ListLength(op, kResizeSizes)))) {
      return;
    }
    ThrowInvalid("it needs either scales or sizes");
  }
  const int target = by_scales ? scales : kResizeSizes;
  RequireType(op, target, by_scales ? kFloatTypes : TypeSet{DType::kInt64});
  RequireShape(op, target, {axes.size()});
  if (!op.has_value(target)) return;
  if (!by_scales) return ApplyResizeSizes(op, axes, resizing);
  for (int index = 0; index < axes.size(); ++index) {
    ScaleResizeAxis(static_cast<float>(op.input(scales).DoubleAt(index)), 0,
                    resizing.axes[axes[index]]);
  }
}

void ReadResizeRoi(const Operation& op, const IntList& axes, Resizing& resizing) {
  if (!op.has_input(kResizeRoi)) ThrowInvalid("tf_crop_and_resize needs the input 'roi'");
  RequireType(op, kResizeRoi, kFloatTypes);
  RequireShape(op, kResizeRoi, {2 * axes.size()});
  for (int index = 0; op.has_value(kResizeRoi) && index < axes.size(); ++index) {
    ResizeAxis& axis = resizing.axes[axes[index]];
    axis.roi_start = static_cast<float>(op.input(kResizeRoi).DoubleAt(index));
    axis.roi_end = static_cast<float>(op.input(kResizeRoi).DoubleAt(axes.size() + index));
  }
}

// How far the filter is stretched, as its reciprocal.
double FilterScale(const Resizing& resizing, const ResizeAxis& axis) {
  return resizing.antialias ? std::min<double>(axis.scale, 1) : 1;
}

double InterpolateFrom(const TensorView& x, int axis, int64_t block,
                       std::span<const std::span<const SampleTap>> taps) {
  if (taps.empty()) return x.DoubleAt(block);
  double sum = 0;
  for (const SampleTap& tap : taps.front()) {
    if (tap.weight == 0) continue;
    sum += tap.weight *
           InterpolateFrom(x, axis + 1, block * x.shape[axis] + tap.index, taps.subspan(1));
  }
  return sum;
}

}  // namespace

Resizing Resizing::Read(const Operation& op) {
  Resizing resizing;
  ReadResizeAttributes(op, resizing);
  const Shape& shape = op.input(0).shape;
  if (!shape.has_rank()) return resizing;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    resizing.axes[axis] = {shape[axis], shape[axis], 1, static_cast<float>(shape[axis])};
  }
  const IntList axes = ResizedAxes(op);
  ReadResizeTargets(op, axes, resizing);
  if (resizing.mapping == ResizeMapping::kCropAndResize) ReadResizeRoi(op, axes, resizing);
  return resizing;
}

// In float32, so that ties fall as they do in the frameworks that export these models.
float Resizing::Source(const ResizeAxis& axis, int64_t position) const {
  const auto at = static_cast<float>(position);
  const auto input = static_cast<float>(axis.input);
  const float centred = (at + 0.5F) / axis.scale - 0.5F;
  const bool single = axis.output <= 1;
  switch (mapping) {
    case ResizeMapping::kHalfPixel:
      return centred;
    case ResizeMapping::kHalfPixelSymmetric:
      return centred + input / 2 * (1 - static_cast<float>(axis.output) / axis.exact_output);
    case ResizeMapping::kPytorchHalfPixel:
      return single ? 0 : centred;
    case ResizeMapping::kAlignCorners:
      return single ? 0 : at * (input - 1) / (axis.exact_output - 1);
    case ResizeMapping::kTfHalfPixelForNearest:
      return (at + 0.5F) / axis.scale;
    case ResizeMapping::kCropAndResize:
      if (single) return (axis.roi_start + axis.roi_end) * (input - 1) / 2;
      return axis.roi_start * (input - 1) +
             at * (axis.roi_end - axis.roi_start) * (input - 1) / (axis.exact_output - 1);
    case ResizeMapping::kAsymmetric:
      break;
  }
  return at / axis.scale;
}

bool Resizing::Extrapolates(const ResizeAxis& axis, int64_t position) const {
  if (mapping != ResizeMapping::kCropAndResize || axis.unchanged()) return false;
  const float source = Source(axis, position);
  return !(source >= 0 && source <= static_cast<float>(axis.input - 1));
}

int64_t Resizing::Nearest(const ResizeAxis& axis, int64_t position) const {
  if (axis.unchanged()) return position;
  const double source = Source(axis, position);
  const bool shrinks_by_legacy = rounding == ResizeRounding::kLegacy && axis.scale < 1;
  double nearest = std::floor(source);
  if (rounding == ResizeRounding::kRoundPreferFloor) nearest = std::ceil(source - 0.5);
  if (rounding == ResizeRounding::kRoundPreferCeil) nearest = std::floor(source + 0.5);
  if (rounding == ResizeRounding::kCeil || shrinks_by_legacy) nearest = std::ceil(source);
  if (!(nearest > 0)) return 0;
  return nearest >= static_cast<double>(axis.input) ? axis.input - 1
                                                    : static_cast<int64_t>(nearest);
}

int64_t Resizing::TapCount(const ResizeAxis& axis) const {
  if (mode == ResizeMode::kNearest || axis.unchanged() || axis.output == 0) return 1;
  const double reach = (mode == ResizeMode::kCubic ? 2 : 1) / FilterScale(*this, axis);
  return 2 * static_cast<int64_t>(std::ceil(std::min(reach, kMaxResizedSize)));
}

void Resizing::FillTaps(const ResizeAxis& axis, int64_t position, std::span<SampleTap> taps) const {
  if (taps.size() == 1 || Extrapolates(axis, position)) {
    std::fill(taps.begin(), taps.end(), SampleTap{});
    taps[0] = {Nearest(axis, position), 1};
    return;
  }
  const double source = std::fmin(Source(axis, position), kMaxResizedSize);
  int64_t index = static_cast<int64_t>(std::floor(source)) + 1 - std::ssize(taps) / 2;
  double total = 0;
  for (SampleTap& tap : taps) {
    const double distance =
        std::abs(static_cast<double>(index) - source) * FilterScale(*this, axis);
    tap.index = std::clamp<int64_t>(index, 0, axis.input - 1);
    tap.weight =
        mode == ResizeMode::kCubic ? CubicWeight(distance, cubic_a) : std::max(1 - distance, 0.0);
    if (exclude_outside && tap.index != index) tap.weight = 0;
    total += tap.weight;
    ++index;
  }
  for (SampleTap& tap : taps) tap.weight /= total != 0 ? total : 1;
}

double CubicWeight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

double Interpolate(const TensorView& x, int64_t block,
                   std::span<const std::span<const SampleTap>> taps) {
  return InterpolateFrom(x, x.rank() - static_cast<int>(taps.size()), block, taps);
}

}  // namespace lamina
