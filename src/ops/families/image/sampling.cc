// Operators that read or write an image at computed places.
#include <algorithm>
#include <cmath>

#include "ops/families/families.h"
#include "ops/families/image/convolve.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/sample_point.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

void InferGridSample(const Operation& op) {
  SamplePoint::ForGridSample(op);
  RequireType(op, 1, kFloatTypes);
  const ImageShape x = ImageShape::Of(op.input(0).shape, ChannelOrder::kFirst);
  ImageShape y = ImageShape::Of(op.input(1).shape, ChannelOrder::kLast);
  if (x.spatial.has_rank()) {
    RequireRank(op, 1, op.input(0).rank());
    MergeDims(x.spatial.rank(), y.channels, "the number of spatial axes");
    if (!y.spatial.has_rank()) y.spatial = FilledShape(x.spatial.rank(), kUnknownDim);
  }
  y.batch = MergeDims(x.batch, y.batch, "the batch size");
  y.channels = x.channels;
  SetOutput(op, 0, op.input(0).dtype, y.ToShape(ChannelOrder::kFirst));
}

void RunGridSample(const Operation& op, Workspace /*workspace*/) {
  const TensorView& x = op.input(0);
  const TensorView& y = op.output(0);
  const int64_t positions = DimProduct(y.shape, 2, y.rank());
  const ImageIndex y_index(y.shape, ChannelOrder::kFirst);
  SamplePoint point = SamplePoint::ForGridSample(op);
  for (int64_t index = 0; index < y.shape[0] * positions; ++index) {
    point.MoveToGridPoint(op, index);
    const int64_t image = index / positions;
    for (int64_t channel = 0; channel < y.shape[1]; ++channel) {
      WriteOutput(op, 0, y_index({image, channel, index % positions}),
                  point.Read(x, image, channel));
    }
  }
}

void InferAffineGrid(const Operation& op) {
  const DType dtype = RequireFloats(op, {});
  RequireType(op, 1, {DType::kInt64});
  const std::optional<IntList> sizes = ReadInts(op, 1);
  const int64_t rank = ListLength(op, 1);
  SetOutput(op, 0, dtype, Shape::UnknownRank());
  if (!IsKnown(rank)) return;
  if (rank != 4 && rank != 5) ThrowInvalid("size has {} values, and needs 4 or 5", rank);
  const Shape size =
      sizes ? Shape(sizes->span()) : FilledShape(static_cast<int>(rank), kUnknownDim);
  if (sizes && !size.is_static()) ThrowInvalid("size has a negative value");
  ImageShape grid = ImageShape::Of(size, ChannelOrder::kFirst);
  grid.channels = rank - 2;
  RequireShape(op, 0, {grid.batch, rank - 2, rank - 1});
  op.output(0).shape = grid.ToShape(ChannelOrder::kLast);
}

void RunAffineGrid(const Operation& op, Workspace /*workspace*/) {
  const Shape& shape = op.output(0).shape;
  const int axes = shape.rank() - 2;
  const bool align_corners = op.attrs->Flag("align_corners");
  int64_t output = 0;
  ForEachIndex(shape, [&](const Shape& index) {
    const int64_t row = (index[0] * axes + index.back()) * (axes + 1);
    double value = op.input(0).DoubleAt(row + axes);
    for (int column = 0; column < axes; ++column) {
      const auto at = static_cast<double>(index[axes - column]);
      const auto size = static_cast<double>(shape[axes - column]);
      const double unit = align_corners ? 2 * at / std::max(size - 1, 1.0) : (2 * at + 1) / size;
      value += op.input(0).DoubleAt(row + column) * (unit - 1);
    }
    WriteOutput(op, 0, output++, value);
  });
}

// Nothing until image_shape and block_shape are both known.
std::optional<Window> ReadColumnWindow(const Operation& op) {
  const std::optional<IntList> image = ReadInts(op, 1);
  const std::optional<IntList> block = ReadInts(op, 2);
  if (!image || !block) return std::nullopt;
  const Shape image_shape(image->span());
  const Shape block_shape(block->span());
  if (!image_shape.is_static() || !block_shape.is_static()) ThrowInvalid("a size is negative");
  return ReadWindow(*op.attrs, image_shape, block_shape);
}

void InferCol2Im(const Operation& op) {
  RequireType(op, 0, kFloatTypes);
  RequireType(op, 1, {DType::kInt64});
  RequireType(op, 2, {DType::kInt64});
  const Shape columns = ShapeOfRank(op, 0, 3);
  ImageShape image{.batch = columns[0]};
  if (const std::optional<Window> window = ReadColumnWindow(op)) {
    const int64_t taps = window->Count(&WindowAxis::kernel);
    if (IsKnown(columns[1]) && columns[1] % taps != 0) {
      ThrowInvalid("{} rows do not divide into blocks of {}", columns[1], taps);
    }
    MergeDims(columns[2], window->Count(&WindowAxis::output), "the number of blocks");
    image.channels = IsKnown(columns[1]) ? columns[1] / taps : kUnknownDim;
    image.spatial = window->Sizes(&WindowAxis::input);
  }
  SetOutput(op, 0, op.input(0).dtype, image.ToShape(ChannelOrder::kFirst));
}

void RunCol2Im(const Operation& op, Workspace /*workspace*/) {
  const TensorView& y = op.output(0);
  const Window window = ReadColumnWindow(op).value_or(Window{});
  const int64_t taps = window.Count(&WindowAxis::kernel);
  const int64_t blocks = window.Count(&WindowAxis::output);
  const int64_t positions = window.Count(&WindowAxis::input);
  FillTensor(y, nullptr);
  for (int64_t plane = 0; plane < y.shape[0] * y.shape[1]; ++plane) {
    for (int64_t block = 0; block < blocks; ++block) {
      window.ForEachTap(block, [&](int64_t tap, int64_t position) {
        const int64_t target = plane * positions + position;
        const double value = op.input(0).DoubleAt((plane * taps + tap) * blocks + block);
        WriteOutput(op, 0, target, y.DoubleAt(target) + value);
      });
    }
  }
}

enum DeformInput { kDeformX, kDeformWeights, kDeformOffset, kDeformBias, kDeformMask };

Convolution ReadDeformConv(const Operation& op) {
  return Convolution::Read(*op.attrs, ImageShape::Of(op.input(0).shape, ChannelOrder::kFirst),
                           op.input(kDeformWeights).shape);
}

void InferDeformConv(const Operation& op) {
  const Convolution convolution = ReadDeformConv(op);
  const int64_t offset_groups = CountAttribute(op, "offset_group", 1);
  if (IsKnown(convolution.input_channels) && convolution.input_channels % offset_groups != 0) {
    ThrowInvalid("{} channels do not divide into {} offset groups", convolution.input_channels,
                 offset_groups);
  }
  RequireShape(op, kDeformBias, {convolution.output_channels});
  ImageShape shape = convolution.output();
  SetOutput(op, 0, RequireFloats(op), shape.ToShape(ChannelOrder::kFirst));
  const int axes = convolution.window.rank;
  shape.channels =
      MulDims(offset_groups, DimProduct(convolution.window.Sizes(&WindowAxis::kernel), 0, axes));
  RequireShape(op, kDeformMask, shape.ToShape(ChannelOrder::kFirst));
  shape.channels = MulDims(shape.channels, axes);
  RequireShape(op, kDeformOffset, shape.ToShape(ChannelOrder::kFirst));
}

// What one tap reads of one input channel, at the output position `at.position`.
double DeformedSample(const Operation& op, const Convolution& convolution, ImagePoint at,
                      int64_t tap) {
  const Window& window = convolution.window;
  const int64_t offset_groups = op.attrs->Int("offset_group", 1);
  const int64_t group = at.channel / (convolution.input_channels / offset_groups);
  const int64_t plane =
      (at.image * offset_groups + group) * window.Count(&WindowAxis::kernel) + tap;
  const int64_t positions = window.Count(&WindowAxis::output);
  SamplePoint point(ResizeMode::kLinear, SamplePadding::kZeros, false);
  int64_t position = at.position;
  for (int index = window.rank - 1; index >= 0; --index) {
    const WindowAxis& axis = window.axes[index];
    const int64_t plain =
        axis.first_input(position % axis.output) + tap % axis.kernel * axis.dilation;
    const double offset =
        op.input(kDeformOffset).DoubleAt((plane * window.rank + index) * positions + at.position);
    point.SetAxis(index, static_cast<double>(plain) + offset, axis.input);
    position /= axis.output;
    tap /= axis.kernel;
  }
  const double value = point.Read(op.input(kDeformX), at.image, at.channel);
  if (!op.has_input(kDeformMask)) return value;
  return value * op.input(kDeformMask).DoubleAt(plane * positions + at.position);
}

void RunDeformConv(const Operation& op, Workspace workspace) {
  const Convolution convolution = ReadDeformConv(op);
  const int64_t taps = convolution.window.Count(&WindowAxis::kernel);
  const ImageIndex y_index(op.output(0).shape, ChannelOrder::kFirst);
  const auto read = [&](ImagePoint first, std::span<double> patch) {
    for (int64_t index = 0; index < std::ssize(patch); ++index) {
      const ImagePoint at{first.image, first.channel + index / taps, first.position};
      patch[index] = DeformedSample(op, convolution, at, index % taps);
    }
  };
  const auto write = [&](ImagePoint at, PatchSums sums) {
    const double bias = op.has_input(kDeformBias) ? op.input(kDeformBias).DoubleAt(at.channel) : 0;
    WriteOutput(op, 0, y_index(at), sums.products + bias);
  };
  ConvolvePatches(convolution, op.input(kDeformWeights), workspace, read, write);
}

constexpr OpDef kSamplingOps[] = {
    {.name = "GridSample",
     .since_opset = 16,
     .inputs = {2, 2},
     .attributes = "align_corners mode padding_mode",
     .infer = InferGridSample,
     .run = RunGridSample,
     .flops = [](const Operation& op) { return 8 * OneFlopPerOutput(op); }},
    {.name = "AffineGrid",
     .since_opset = 20,
     .inputs = {2, 2},
     .attributes = "align_corners",
     .infer = InferAffineGrid,
     .shape_inputs = {1},
     .run = RunAffineGrid,
     .flops = [](const Operation& op) { return 4 * OneFlopPerOutput(op); }},
    {.name = "Col2Im",
     .since_opset = 18,
     .inputs = {3, 3},
     .attributes = "dilations pads strides",
     .infer = InferCol2Im,
     .shape_inputs = {1, 2},
     .run = RunCol2Im,
     .flops = OneFlopPerInput},
    {.name = "DeformConv",
     .since_opset = 19,
     .inputs = {3, 5},
     .attributes = "dilations group kernel_shape offset_group pads strides",
     .infer = InferDeformConv,
     .run = RunDeformConv,
     .workspace_bytes = [](const Operation& op) { return ReadDeformConv(op).workspace_bytes(); },
     .flops = [](const Operation& op) { return ReadDeformConv(op).flops(); }},
};

}  // namespace

Family<OpDef> SamplingOps() { return kFamilyOf<kSamplingOps>; }

}  // namespace lamina
