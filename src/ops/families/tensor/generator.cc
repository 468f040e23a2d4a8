#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ops/families/families.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

void InferConstantOfShape(const Operation& op) {
  DType dtype = DType::kFloat32;
  if (op.attrs->Has("value")) {
    const Tensor& value = op.attrs->TensorValue("value");
    if (value.shape().element_count() != 1) ThrowInvalid("the value must be one number");
    dtype = value.dtype();
  }
  SetOutput(op, 0, dtype, ReadShapeInput(op, 0));
}

void RunConstantOfShape(const Operation& op, Workspace) {
  FillTensor(op.output(0),
             op.attrs->Has("value") ? op.attrs->TensorValue("value").data() : nullptr);
}

int64_t IntegerRangeLength(int64_t start, int64_t limit, int64_t delta) {
  if (delta > 0 ? limit <= start : limit >= start) return 0;
  // The distance between two 64-bit integers always fits an unsigned one.
  const auto distance =
      static_cast<uint64_t>(delta > 0 ? WrappingSub(limit, start) : WrappingSub(start, limit));
  const uint64_t steps = (distance - 1) / static_cast<uint64_t>(WrappingAbs(delta));
  if (steps >= std::numeric_limits<int64_t>::max()) ThrowOverLimit("the range is too long");
  return static_cast<int64_t>(steps) + 1;
}

int64_t RangeLength(const Operation& op) {
  const TensorView& start = op.input(0);
  const TensorView& limit = op.input(1);
  const TensorView& delta = op.input(2);
  if (delta.DoubleAt(0) == 0) ThrowInvalid("the step is 0");
  if (!IsFloat(start.dtype)) {
    return IntegerRangeLength(start.IntAt(0), limit.IntAt(0), delta.IntAt(0));
  }
  double distance = limit.DoubleAt(0) - start.DoubleAt(0);
  if (start.dtype == DType::kFloat32) distance = static_cast<float>(distance);
  const double length = std::ceil(distance / delta.DoubleAt(0));
  if (std::isnan(length)) ThrowInvalid("the length of the range is not a number");
  if (length >= 0x1p63) ThrowOverLimit("the range is too long");
  return length > 0 ? static_cast<int64_t>(length) : 0;
}

void InferRange(const Operation& op) {
  RequireType(op, 0, kFloatTypes | kSignedTypes);
  bool known = true;
  for (const int input : {0, 1, 2}) {
    RequireSameType(op, input);
    RequireOneElement(op, input);
    known = known && IsReadable(op, input);
  }
  SetOutput(op, 0, op.input(0).dtype, {known ? RangeLength(op) : kUnknownDim});
}

// Each group is the first plus an offset, which the compiler vectorises. GCC 12 miscompiles the
// form with a counter for each lane.
template <typename T>
void CountUp(T start, T delta, std::span<T> values) {
  constexpr size_t kGroup = 16;
  std::array<T, kGroup> first;
  for (size_t lane = 0; lane < kGroup; ++lane) {
    first[lane] = WrappingAdd(start, WrappingMul(static_cast<T>(lane), delta));
  }
  size_t done = 0;
  for (; done + kGroup <= values.size(); done += kGroup) {
    const T offset = WrappingMul(static_cast<T>(done), delta);
#pragma GCC unroll 16
    for (size_t lane = 0; lane < kGroup; ++lane)
      values[done + lane] = WrappingAdd(first[lane], offset);
  }
  for (; done < values.size(); ++done) {
    values[done] = WrappingAdd(start, WrappingMul(static_cast<T>(done), delta));
  }
}

void RunRange(const Operation& op, Workspace) {
  const TensorView& output = op.output(0);
  DispatchWide(output.dtype, [&]<typename Wide>(Wide) {
    const auto start = LoadNumber<Wide>(op.input(0), 0);
    const auto delta = LoadNumber<Wide>(op.input(2), 0);
    if (std::is_same_v<Wide, int64_t> && output.dtype == DType::kInt64) {
      return CountUp(start, delta, std::span(output.as<Wide>(), output.shape[0]));
    }
    NumberBlock<Wide> block;
    Wide position = 0;
    for (int64_t done = 0; done < output.shape[0]; done += kNumberBlock) {
      const std::span<Wide> values(block.data(), std::min(kNumberBlock, output.shape[0] - done));
      for (Wide& value : values) value = WrappingAdd(start, WrappingMul(position++, delta));
      StoreNumbers(output, done, 1, values);
    }
  });
}

void InferEyeLike(const Operation& op) {
  RequireRank(op, 0, 2);
  op.attrs->Int("k", 0);
  const TensorView& input = op.input(0);
  SetOutput(op, 0, DTypeFromOnnx(op.attrs->Int("dtype", static_cast<int64_t>(input.dtype))),
            {DimOf(input.shape, 0), DimOf(input.shape, 1)});
}

void RunEyeLike(const Operation& op, Workspace) {
  const TensorView& output = op.output(0);
  const int64_t rows = output.shape[0];
  const int64_t columns = output.shape[1];
  const int64_t diagonal = std::clamp(op.attrs->Int("k", 0), -rows, columns);
  FillTensor(output, nullptr);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t column = row + diagonal;
    if (column >= 0 && column < columns) StoreNumber(output, row * columns + column, 1.0);
  }
}

int ReadOneHotAxis(const Operation& op) {
  return NormalizeAxis(op.attrs->Int("axis", -1), op.input(0).rank() + 1);
}

void InferOneHot(const Operation& op) {
  RequireType(op, 0, kNumberTypes);
  RequireType(op, 1, kNumberTypes);
  RequireShape(op, 2, {2});
  const std::optional<int64_t> depth = ReadInt(op, 1);
  if (depth && *depth < 0) ThrowInvalid("the depth is {}", *depth);
  const Shape& indices = op.input(0).shape;
  op.output(0).dtype = op.input(2).dtype;
  if (!indices.has_rank()) return;
  const int hot_axis = ReadOneHotAxis(op);
  Shape shape = SubShape(indices, 0, hot_axis);
  shape.push_back(depth.value_or(kUnknownDim));
  for (int axis = hot_axis; axis < indices.rank(); ++axis) shape.push_back(indices[axis]);
  op.output(0).shape = shape;
}

void RunOneHot(const Operation& op, Workspace) {
  const TensorView& output = op.output(0);
  const AxisSplit split = SplitAtAxis(output.shape, ReadOneHotAxis(op));
  FillTensor(output, op.input(2).data);
  for (int64_t position = 0; position < split.outer * split.inner; ++position) {
    int64_t index = op.input(0).IntAt(position);
    if (index < 0 && op.opset >= 11) index += split.length;
    if (index < 0 || index >= split.length) continue;
    CopyElements(op.input(2), 1, output,
                 split.Offset(position / split.inner, index, position % split.inner), 1);
  }
}

constexpr OpDef kGeneratorOps[] = {
    {.name = "ConstantOfShape",
     .since_opset = 9,
     .attributes = "value",
     .infer = InferConstantOfShape,
     .shape_inputs = {0},
     .run = RunConstantOfShape},
    {.name = "Range",
     .since_opset = 11,
     .inputs = {3, 3},
     .attributes = "stash_type",
     .infer = InferRange,
     .shape_inputs = {0, 1, 2},
     .run = RunRange},
    {.name = "EyeLike",
     .since_opset = 9,
     .attributes = "dtype k",
     .infer = InferEyeLike,
     .run = RunEyeLike},
    {.name = "OneHot",
     .since_opset = 9,
     .inputs = {3, 3},
     .attributes = "axis",
     .infer = InferOneHot,
     .shape_inputs = {1},
     .run = RunOneHot},
};

}  // namespace

Family<OpDef> GeneratorOps() { return kFamilyOf<kGeneratorOps>; }

}  // namespace lamina
