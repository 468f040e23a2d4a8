#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/stop_signal.h"
#include "ops/families/families.h"
#include "ops/families/image/convolve.h"
#include "ops/families/image/pool.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/quantized.h"
#include "ops/fused.h"
#include "ops/move_bytes.h"

namespace lamina {
namespace {

Pooling ReadPooling(const Operation& op) {
  if (op.def->name.starts_with("Global")) return Pooling::ReadOrGlobal(op, ChannelOrder::kFirst);
  const bool is_fused = op.def->name.starts_with("lamina.");
  return Pooling::Read(op, is_fused ? ChannelOrder::kLast : ChannelOrder::kFirst);
}

double PoolFlops(const Operation& op) { return ReadPooling(op).flops(); }

void InferPool(const Operation& op) {
  CountAttribute(op, "p", 2);
  SetOutput(op, 0, RequireFloats(op), ReadPooling(op).OutputShape());
}

void InferGlobalPool(const Operation& op) {
  CountAttribute(op, "p", 2);
  SetOutput(op, 0, RequireFloats(op), GloballyPooled(op.input(0).shape, ChannelOrder::kFirst));
}

void InferMaxPool(const Operation& op) {
  if (!IsByte(op.input(0).dtype)) RequireFloats(op);
  const Shape shape = ReadPooling(op).OutputShape();
  SetOutput(op, 0, op.input(0).dtype, shape);
  SetOutput(op, 1, DType::kInt64, shape);
}

void InferFusedMaxPool(const Operation& op) {
  if (!IsByte(op.input(0).dtype)) RequireFloat32s(op);
  RequireFusedWindow(ReadPooling(op).window);
  InferMaxPool(op);
}

void InferFusedAveragePool(const Operation& op) {
  RequireFloat32s(op);
  RequireFusedWindow(ReadPooling(op).window);
  InferPool(op);
}

// storage_order 1 reverses the spatial axes of an index, and leaves batch and channel alone.
int64_t ColumnMajorIndex(const Shape& spatial, int64_t index) {
  const int64_t positions = spatial.element_count();
  int64_t position = index % positions;
  int64_t reversed = 0;
  for (int axis = spatial.rank() - 1; axis >= 0; --axis) {
    reversed = reversed * spatial[axis] + position % spatial[axis];
    position /= spatial[axis];
  }
  return index / positions * positions + reversed;
}

// Images with indices have no tuned kernel, so this spares them the walk over any number of axes.
template <typename Take>
void ForEachImageWindow(const Pooling& pooling, const Take& take) {
  const WindowAxis height = pooling.window.axes[0];
  const WindowAxis width = pooling.window.axes[1];
  int64_t output = 0;
  for (int64_t plane = 0; plane < pooling.input.batch * pooling.input.channels; ++plane) {
    PollStop(height.output * width.output);
    for (int64_t y = 0; y < height.output; ++y) {
      const RowRange rows{height.first_tap(y), height.end_tap(y)};
      for (int64_t x = 0; x < width.output; ++x) {
        const RowRange columns{width.first_tap(x), width.end_tap(x)};
        take(output++, [&](const auto& visit) {
          for (int64_t row = rows.begin; row < rows.end; ++row) {
            const int64_t line =
                plane * height.input + height.first_input(y) + row * height.dilation;
            for (int64_t column = columns.begin; column < columns.end; ++column) {
              visit(line * width.input + width.first_input(x) + column * width.dilation);
            }
          }
        });
      }
    }
  }
}

void RunMaxPool(const Operation& op, Workspace /*workspace*/) {
  const Pooling pooling = ReadPooling(op);
  const bool column_major = op.attrs->Flag("storage_order");
  // A window passes over a NaN, but the global maximum is a ReduceMax, which keeps one.
  const bool keeps_nan = op.def->name == "GlobalMaxPool";
  DispatchAmong<float, double, int8_t, uint8_t>(op.input(0).dtype, [&]<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    const T* x = op.input(0).as<T>();
    const T lowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    T* const maxima = op.output(0).as<T>();
    int64_t* const indices = op.has_output(1) ? op.output(1).as<int64_t>() : nullptr;
    const auto take = [&](int64_t output, const auto& for_each_input) {
      int64_t best = -1;
      T largest = lowest;
      for_each_input([&](int64_t index) {
        // Without a branch, since the larger comes at random.
        const bool wins =
            (best < 0) | (x[index] > largest) | std::isnan(keeps_nan ? x[index] : largest);
        best += (index - best) & -static_cast<int64_t>(wins);
        largest = x[best];
      });
      maxima[output] = largest;
      if (indices == nullptr) return;
      indices[output] =
          column_major && best >= 0 ? ColumnMajorIndex(pooling.input.spatial, best) : best;
    };
    if (indices != nullptr && pooling.window.rank == 2 && pooling.order == ChannelOrder::kFirst) {
      return ForEachImageWindow(pooling, take);
    }
    pooling.ForEachOutput([&](ImagePoint at, int64_t output) {
      take(output, [&](const auto& visit) { pooling.ForEachInput(at, visit); });
    });
  });
}

void RunAveragePool(const Operation& op, Workspace /*workspace*/) {
  const Pooling pooling = ReadPooling(op);
  const bool count_include_pad = op.attrs->Flag("count_include_pad");
  DispatchFloat(op.input(0).dtype, [&]<typename T>(T) {
    const auto read = [x = op.input(0).as<T>()](int64_t index) -> double { return x[index]; };
    pooling.ForEachOutput([&](ImagePoint at, int64_t output) {
      op.output(0).as<T>()[output] = static_cast<T>(pooling.Average(at, count_include_pad, read));
    });
  });
}

void RunLpPool(const Operation& op, Workspace /*workspace*/) {
  const Pooling pooling = ReadPooling(op);
  const auto power = static_cast<double>(op.attrs->Int("p", 2));
  const TensorView& y = op.output(0);
  pooling.ForEachOutput([&](ImagePoint at, int64_t output) {
    double sum = 0;
    pooling.ForEachInput(
        at, [&](int64_t index) { sum += std::pow(std::abs(op.input(0).DoubleAt(index)), power); });
    StoreFromDouble(y.dtype, y.data, output, std::pow(sum, 1 / power));
  });
}

// The shape that was pooled, which MaxUnpool's indices refer to.
ImageShape UnpooledShape(const Operation& op) {
  const Shape kernel(op.attrs->Ints("kernel_shape"));
  if (!kernel.is_static()) ThrowInvalid("kernel_shape has a negative value");
  ImageShape image = ImageShape::Of(op.input(0).shape, ChannelOrder::kFirst);
  image.spatial = ReadTransposedWindow(*op.attrs, image.spatial, kernel).Sizes(&WindowAxis::output);
  return image;
}

void InferMaxUnpool(const Operation& op) {
  const DType dtype = RequireFloats(op, {});
  RequireType(op, 1, {DType::kInt64});
  RequireShape(op, 1, op.input(0).shape);
  Shape shape = UnpooledShape(op).ToShape(ChannelOrder::kFirst);
  RequireType(op, 2, {DType::kInt64});
  RequireShape(op, 2, {shape.rank()});
  for (int axis = 0; op.has_input(2) && axis < shape.rank(); ++axis) {
    const int64_t wanted = op.has_value(2) ? op.input(2).IntAt(axis) : kUnknownDim;
    if (op.has_value(2) && wanted < std::max<int64_t>(shape[axis], 0)) {
      ThrowInvalid("output_shape is smaller than the unpooled shape on axis {}", axis);
    }
    shape[axis] = wanted;
  }
  SetOutput(op, 0, dtype, shape);
}

void RunMaxUnpool(const Operation& op, Workspace /*workspace*/) {
  const TensorView& y = op.output(0);
  const Shape unpooled = UnpooledShape(op).ToShape(ChannelOrder::kFirst);
  const Shape strides = DenseStrides(y.shape);
  std::memset(y.data, 0, y.size_bytes());
  const int64_t places = unpooled.element_count();
  const int64_t size = ElementSize(y.dtype);
  const int padded_axes = unpooled == y.shape ? 0 : unpooled.rank();
  const auto* value = op.input(0).as<std::byte>();
  auto* const results = y.as<std::byte>();  // Stores of bytes would have it read again each time.
  for (int64_t rest : std::span(op.input(1).as<int64_t>(), op.input(1).count())) {
    if (rest < 0 || rest >= places) {
      ThrowInvalid("the index {} is outside the shape {}", int64_t{rest}, unpooled.ToString());
    }
    int64_t target = 0;
    for (int axis = padded_axes - 1; axis >= 0; --axis) {
      target += rest % unpooled[axis] * strides[axis];
      rest /= unpooled[axis];
    }
    MoveBytes(value, results + (target + rest) * size, size);
    value += size;
  }
}

constexpr std::string_view kMaxPoolAttributes =
    "auto_pad ceil_mode dilations kernel_shape pads storage_order strides";
constexpr std::string_view kAveragePoolAttributes =
    "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides";

constexpr OpDef kPoolingOps[] = {
    {.name = "MaxPool",
     .outputs = {1, 2},
     .attributes = kMaxPoolAttributes,
     .infer = InferMaxPool,
     .run = RunMaxPool,
     .flops = PoolFlops},
    {.name = fused::kMaxPool,
     .attributes = kMaxPoolAttributes,
     .infer = InferFusedMaxPool,
     .run = RunMaxPool,
     .flops = PoolFlops,
     .input_rows = WindowInputRows,
     .row_pace = WindowRowPace},
    {.name = "AveragePool",
     .attributes = kAveragePoolAttributes,
     .infer = InferPool,
     .run = RunAveragePool,
     .flops = PoolFlops},
    {.name = fused::kAveragePool,
     .attributes = kAveragePoolAttributes,
     .infer = InferFusedAveragePool,
     .run = RunAveragePool,
     .flops = PoolFlops,
     .input_rows = WindowInputRows,
     .row_pace = WindowRowPace},
    {.name = "LpPool",
     .attributes = "auto_pad ceil_mode dilations kernel_shape p pads strides",
     .infer = InferPool,
     .run = RunLpPool,
     .flops = PoolFlops},
    {.name = "GlobalMaxPool", .infer = InferGlobalPool, .run = RunMaxPool, .flops = PoolFlops},
    {.name = "GlobalAveragePool",
     .infer = InferGlobalPool,
     .run = RunAveragePool,
     .flops = PoolFlops},
    {.name = "GlobalLpPool",
     .attributes = "p",
     .infer = InferGlobalPool,
     .run = RunLpPool,
     .flops = PoolFlops},
    {.name = "MaxUnpool",
     .since_opset = 9,
     .inputs = {2, 3},
     .attributes = "kernel_shape pads strides",
     .infer = InferMaxUnpool,
     .shape_inputs = {2},
     .run = RunMaxUnpool},
};

}  // namespace

Family<OpDef> PoolingOps() { return kFamilyOf<kPoolingOps>; }

}  // namespace lamina
