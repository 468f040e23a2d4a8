// Pooling, resampling and convolutions in their rarer forms.

#include <tuple>

#include "compiler/passes/restate/restatements.h"
#include "compiler/rewrite.h"
#include "ops/forms/quantized.h"
#include "ops/forms/window.h"
#include "ops/fused.h"

namespace lamina {
namespace {

Shape SpatialSizes(const Value& image) { return SubShape(image.shape, 2, image.shape.rank()); }

// A pooling's attributes for some of its three axes.
Attributes WindowOfAxes(const Attributes& all, int first, int count) {
  Attributes some = all;
  for (const std::string_view name : {"dilations", "kernel_shape", "pads", "strides"}) {
    const std::span<const int64_t> values = all.Ints(name);
    IntVector kept;
    for (size_t start = first; start < values.size(); start += 3) {
      kept.insert(kept.end(), &values[start], &values[start] + count);
    }
    if (!kept.empty()) some.SetInts(name, kept);
  }
  return some;
}

// Each plane of a volume is a channels-last image whose channels are its last axis, so the first
// two axes are pooled as they lie. Much less is left for the third.
bool PoolVolumeInTwoSteps(Expansion& steps) {
  Value* x = steps.input(0);
  const std::string_view op = steps.operation().def->name;
  if (!TakesFloat32(steps) || x->shape.rank() != 5 || steps.Wants(1)) return false;
  Value* planes =
      steps.Add("Reshape", {x, JoinSizes(steps, {steps.Ints({-1}), steps.Dims(x, 2, 5)})});
  Value* pooled = steps.Main(steps.Add(op == "MaxPool" ? fused::kMaxPool : fused::kAveragePool,
                                       {planes}, WindowOfAxes(steps.attrs(), 0, 2)));
  Value* rows =
      steps.Add("Reshape", {pooled, JoinSizes(steps, {steps.Ints({1, -1}), steps.Dims(x, 4, 5)})});
  Value* y = steps.Add(op, {rows}, WindowOfAxes(steps.attrs(), 2, 1));
  Value* sizes =
      JoinSizes(steps, {steps.Dims(x, 0, 2), steps.Dims(pooled, 1, 3), steps.Dims(y, 2, 3)});
  return Conclude(steps, ReshapeTo(steps, y, sizes));
}

bool PoolPowersByAveraging(Expansion& steps) {
  const int64_t power = steps.attrs().Int("p", 2);
  // Rounding up leaves windows whose averages have other divisors.
  if (!TakesFloat32(steps) || power > 2 || steps.attrs().Flag("ceil_mode")) return false;
  Value* x = steps.input(0);
  Attributes window = steps.attrs();
  window.Erase("p");
  window.Set("count_include_pad", int64_t{1});
  Value* powers = power == 1 ? steps.Add("Abs", {x}) : steps.Add("Mul", {x, x});
  const auto taps = static_cast<double>(Shape(window.Ints("kernel_shape")).element_count());
  Value* sums = steps.Add("Mul", {steps.Main(steps.Add("AveragePool", {powers}, window)),
                                  steps.Scalar(x->dtype, taps)});
  return Conclude(steps, power == 1 ? sums : steps.Add("Sqrt", {sums}));
}

bool ReduceEachPlane(Expansion& steps) {
  const int64_t power = steps.attrs().Int("p", 2);
  IntVector axes = IdentityPermutation(steps.input(0)->shape.rank());
  if (!TakesFloat32(steps) || power > 2 || axes.size() < 3) return false;
  axes.erase(axes.begin(), axes.begin() + 2);
  return Conclude(
      steps, steps.Add(power == 1 ? "ReduceL1" : "ReduceL2", {steps.input(0), steps.Ints(axes)}));
}

bool ResizeBytesAsFloats(Expansion& steps) {
  Value* x = steps.input(0);
  const int opset = steps.operation().opset;
  if (!IsByte(x->dtype) || steps.attrs().String("mode", "nearest") == "nearest" || opset < 11)
    return false;
  Value* resized = steps.Main(steps.Add(
      "Resize", {steps.Cast(x, DType::kFloat32), steps.input(1), steps.input(2), steps.input(3)},
      steps.attrs()));
  return Conclude(steps, steps.Cast(steps.Add("Round", {resized}), x->dtype));
}

// Each input position gives a block of terms, and Col2Im adds up the blocks where they overlap.
bool AddUpTransposedBlocks(Expansion& steps) {
  Value* x = steps.input(0);
  const Shape& filters = steps.input(1)->shape;
  if (!TakesFloat32(steps) || x->shape.rank() < 5 || !SpatialSizes(*x).is_static() ||
      !filters.is_static()) {
    return false;
  }
  const Window window =
      ReadTransposedWindow(steps.attrs(), SpatialSizes(*x), SpatialSizes(*steps.input(1)));
  const auto list = [&](int64_t WindowAxis::*field) {
    const Shape sizes = window.Sizes(field);
    return IntVector(sizes.begin(), sizes.end());
  };
  IntVector pads = list(&WindowAxis::pad_begin);
  for (const WindowAxis& axis : std::span(window.axes).first(window.rank)) {
    const int64_t cut =
        (axis.input - 1) * axis.stride + axis.extent() - axis.pad_begin - axis.output;
    if (axis.pad_begin < 0 || cut <= -axis.stride)
      return false;  // Col2Im would count other blocks.
    pads.push_back(std::max<int64_t>(cut, 0));
  }
  const int64_t groups = steps.attrs().Int("group", 1);
  const int64_t inputs = filters[0] / groups;
  const int64_t positions = window.Count(&WindowAxis::input);
  const int64_t terms = DimProduct(filters, 1, filters.rank());
  Value* weights = steps.Add("Reshape", {steps.input(1), steps.Ints({groups, inputs, terms})});
  Value* rows = steps.Add("Reshape", {x, steps.Ints({-1, groups, inputs, positions})});
  Value* blocks = steps.Main(steps.Add("MatMul", {steps.Transpose(weights, {0, 2, 1}), rows}));
  Value* y =
      steps.Add("Col2Im",
                {steps.Add("Reshape", {blocks, steps.Ints({-1, groups * terms, positions})}),
                 steps.Ints(list(&WindowAxis::output)), steps.Ints(list(&WindowAxis::kernel))},
                {{"dilations", list(&WindowAxis::dilation)},
                 {"pads", pads},
                 {"strides", list(&WindowAxis::stride)}});
  if (steps.input(2) == nullptr) return Conclude(steps, y);
  IntVector by_channel(window.rank + 1, 1);
  by_channel[0] = -1;
  return Conclude(steps,
                  steps.Plus(y, steps.Add("Reshape", {steps.input(2), steps.Ints(by_channel)})));
}

// first, first + step and so on, along the axis of `shape` whose size is not 1.
Value* Progression(Expansion& steps, const Shape& shape, double first, double step) {
  Tensor values = Tensor::Uninitialized(DType::kFloat32, shape);
  double index = 0;
  for (float& value : values.values<float>()) value = static_cast<float>(first + step * index++);
  return steps.Constant("places", std::move(values));
}

bool AddUpGridAxes(Expansion& steps) {
  if (!TakesFloat32(steps) || !steps.input(1)->is_constant()) return false;
  const Shape sizes(steps.input(1)->constant.values<int64_t>());
  const int axes = sizes.rank() - 2;
  IntVector by_image(axes + 2, 1);
  by_image.front() = sizes[0];
  by_image.back() = axes;
  const auto column = [&](int index) {
    Value* picked =
        steps.Add("Gather", {steps.input(0), steps.Ints({index})}, {{"axis", int64_t{2}}});
    return steps.Add("Reshape", {picked, steps.Ints(by_image)});
  };
  const bool aligns_corners = steps.attrs().Flag("align_corners");
  Value* grid = column(axes);
  for (int index = 0; index < axes; ++index) {  // The last axis comes first.
    Shape along = FilledShape(axes + 2, 1);
    along[axes - index] = sizes[axes + 1 - index];
    const auto size = static_cast<double>(along[axes - index]);
    Value* places = aligns_corners ? Progression(steps, along, -1, 2 / std::max(size - 1, 1.0))
                                   : Progression(steps, along, 1 / size - 1, 2 / size);
    grid = steps.Plus(grid, steps.Add("Mul", {column(index), places}));
  }
  return Conclude(steps, grid);
}

// Where GridSample reads along one axis, as [sets of offsets, taps, positions, 1].
Value* DeformedPlaces(Expansion& steps, Value* offsets, const Window& window, int index) {
  const WindowAxis& axis = window.axes[index];
  Shape by_tap = FilledShape(4, 1);
  Shape by_position = FilledShape(4, 1);
  by_tap[index] = axis.kernel;
  by_position[2 + index] = axis.output;
  Value* own =
      steps.Add("Gather", {offsets, steps.Scalar(DType::kInt64, index)}, {{"axis", int64_t{3}}});
  Value* pixels =
      steps.Plus(own, Progression(steps, by_tap, 0.5 - static_cast<double>(axis.pad_begin),
                                  static_cast<double>(axis.dilation)));
  pixels = steps.Plus(pixels, Progression(steps, by_position, 0, static_cast<double>(axis.stride)));
  Value* half = steps.Scalar(DType::kFloat32, static_cast<double>(axis.input) / 2);
  Value* places = steps.Plus(steps.Add("Div", {pixels, half}), steps.Scalar(DType::kFloat32, -1));
  return steps.Add("Reshape", {places, steps.Ints({-1, window.Count(&WindowAxis::kernel),
                                                   window.Count(&WindowAxis::output), 1})});
}

// GridSample gathers every window, and a pointwise convolution does the sums.
bool SampleThenConvolve(Expansion& steps) {
  Value* x = steps.input(0);
  const Shape& filters = steps.input(1)->shape;
  if (!TakesFloat32(steps) || x->shape.rank() != 4 || !SubShape(x->shape, 1, 4).is_static() ||
      !filters.is_static()) {
    return false;
  }
  const Window window = ReadWindow(steps.attrs(), SpatialSizes(*x), SpatialSizes(*steps.input(1)));
  const WindowAxis& rows = window.axes[0];
  const WindowAxis& columns = window.axes[1];
  const int64_t taps = rows.kernel * columns.kernel;
  const auto reshape = [&](Value* value, const IntVector& sizes) {
    return steps.Add("Reshape", {value, steps.Ints(sizes)});
  };
  Value* offsets =
      reshape(steps.input(2), {-1, rows.kernel, columns.kernel, 2, rows.output, columns.output});
  Value* grid = steps.Add(
      "Concat",
      {DeformedPlaces(steps, offsets, window, 1), DeformedPlaces(steps, offsets, window, 0)},
      {{"axis", int64_t{3}}});
  const int64_t channels = x->shape[1] / steps.attrs().Int("offset_group", 1);
  Value* samples =
      steps.Add("GridSample", {reshape(x, {-1, channels, rows.input, columns.input}), grid});
  if (Value* mask = steps.input(4)) {
    samples =
        steps.Add("Mul", {samples, reshape(mask, {-1, 1, taps, rows.output * columns.output})});
  }
  return Conclude(
      steps, steps.Add("Conv",
                       {reshape(samples, {-1, x->shape[1] * taps, rows.output, columns.output}),
                        reshape(steps.input(1), {filters[0], -1, 1, 1}), steps.input(3)},
                       steps.AttributesAmong({"group"})));
}

// A few filters for each channel would leave most of a product's lanes idle.
bool RepeatChannelsThenConvolve(Expansion& steps) {
  constexpr int64_t kMostFilters = 4;
  Value* x = steps.input(0);
  const Shape& filters = steps.input(1)->shape;
  const int64_t groups = steps.attrs().Int("group", 1);
  if (!TakesFloat32(steps) || x->shape.rank() > 4 || !filters.is_static() || groups == 1 ||
      filters[1] != 1 || filters[0] == groups || filters[0] > kMostFilters * groups) {
    return false;
  }
  Tensor scales = Tensor::Uninitialized(DType::kFloat32, {x->shape.rank()});
  std::ranges::fill(scales.values<float>(), 1);
  scales.values<float>()[1] = static_cast<float>(filters[0]) / static_cast<float>(groups);
  Value* repeated = steps.Add("Resize", {x, nullptr, steps.Constant("repeats", std::move(scales))});
  Attributes attributes = steps.attrs();
  attributes.Set("group", filters[0]);
  return Conclude(
      steps, steps.Main(steps.Add("Conv", {repeated, steps.input(1), steps.input(2)}, attributes)));
}

// Each layer of a depthwise filter convolves the volume's planes, which stand in for a batch.
bool ConvolveVolumeByPlanes(Expansion& steps) {
  constexpr int64_t kMostLayers = 16;
  Value* x = steps.input(0);
  const Shape& filters = steps.input(1)->shape;
  if (!TakesFloat32(steps) || !SubShape(x->shape, 1, 5).is_static() || !filters.is_static() ||
      !steps.input(1)->is_constant() || filters[1] != 1 || filters[0] != x->shape[1] ||
      filters[2] > kMostLayers) {
    return false;
  }
  const Window window = ReadWindow(steps.attrs(), SpatialSizes(*x), SpatialSizes(*steps.input(1)));
  const auto& [depth, rows, columns] = std::tie(window.axes[0], window.axes[1], window.axes[2]);
  const int64_t channels = filters[0];
  const Attributes attributes = {
      {"group", channels},
      {"dilations", IntVector{rows.dilation, columns.dilation}},
      {"strides", IntVector{rows.stride, columns.stride}},
      {"pads", IntVector{rows.pad_begin, columns.pad_begin, rows.pad_end, columns.pad_end}}};
  Value* volume =
      steps.Add("Pad", {steps.Transpose(x, {0, 2, 3, 4, 1}),
                        steps.Ints({0, depth.pad_begin, 0, 0, 0, 0, depth.pad_end, 0, 0, 0})});
  Value* sums = nullptr;
  for (int64_t layer = 0; layer < depth.kernel; ++layer) {
    const int64_t first = layer * depth.dilation;
    Value* planes = steps.Add("Slice", {volume, steps.Ints({first}),
                                        steps.Ints({first + (depth.output - 1) * depth.stride + 1}),
                                        steps.Ints({1}), steps.Ints({depth.stride})});
    planes = steps.Add("Reshape", {planes, steps.Ints({-1, rows.input, columns.input, channels})});
    Value* weights = steps.Add(
        "Gather", {steps.input(1), steps.Scalar(DType::kInt64, static_cast<double>(layer))},
        {{"axis", int64_t{2}}});
    Value* bias = layer == 0 ? steps.input(2) : nullptr;
    sums =
        steps.Plus(steps.Main(steps.Add(
                       "Conv", {steps.Transpose(planes, {0, 3, 1, 2}), weights, bias}, attributes)),
                   sums);
  }
  Value* y =
      steps.Add("Reshape", {steps.Transpose(sums, {0, 2, 3, 1}),
                            steps.Ints({-1, depth.output, rows.output, columns.output, channels})});
  return Conclude(steps, steps.Transpose(y, {0, 4, 1, 2, 3}));
}

bool RestateConv(Expansion& steps) {
  return steps.input(0)->shape.rank() == 5 ? ConvolveVolumeByPlanes(steps)
                                           : RepeatChannelsThenConvolve(steps);
}

constexpr Restatement kRestatedWindows[] = {
    {"AffineGrid", AddUpGridAxes},
    {"AveragePool", PoolVolumeInTwoSteps},
    {"Conv", RestateConv},
    {"ConvTranspose", AddUpTransposedBlocks},
    {"DeformConv", SampleThenConvolve},
    {"GlobalLpPool", ReduceEachPlane},
    {"LpPool", PoolPowersByAveraging},
    {"MaxPool", PoolVolumeInTwoSteps},
    {"Resize", ResizeBytesAsFloats},
};

}  // namespace

std::span<const Restatement> RestatedWindows() { return kRestatedWindows; }

}  // namespace lamina
