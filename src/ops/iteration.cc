#include "ops/iteration.h"
#include "base/stop_signal.h"

#include <algorithm>
#include <cstring>

#include "ops/move_bytes.h"

namespace lamina {
namespace {

bool HasZeroDim(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), 0) != shape.end();
}

// Takes the last axes of `shape` into `run` for as long as they continue it in every operand.
// Returns the number of leading axes that are left.
int MergeInnerAxes(const Shape& shape, std::span<const Shape> strides, StridedRun& run) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    for (size_t operand = 0; operand < strides.size(); ++operand) {
      if (run.length == 1) run.step[operand] = strides[operand][axis];
      if (strides[operand][axis] != run.step[operand] * run.length) return axis + 1;
    }
    run.length *= shape[axis];
  }
  return 0;
}

template <int kSize>
void CopySpaced(const StridedRun& run, const std::byte* from, std::byte* to) {
  const int64_t length = run.length;
  const int64_t from_step = run.step[0] * kSize;
  const int64_t to_step = run.step[1] * kSize;
  for (int64_t index = 0; index < length; ++index) {
    std::memcpy(to + index * to_step, from + index * from_step, kSize);
  }
}

}  // namespace

void ForEachIndex(const Shape& shape, FunctionRef<void(const Shape&)> body) {
  if (HasZeroDim(shape)) return;
  Shape index = FilledShape(shape.rank(), 0);
  while (true) {
    constexpr int64_t kUsualWork = 64;
    PollStop(kUsualWork);
    body(index);
    int axis = shape.rank() - 1;
    while (axis >= 0 && ++index[axis] == shape[axis]) index[axis--] = 0;
    if (axis < 0) return;
  }
}

Shape BroadcastStrides(const Shape& from, const Shape& to) {
  Shape strides = FilledShape(to.rank(), 0);
  int64_t stride = 1;
  for (int axis = from.rank() - 1; axis >= 0; --axis) {
    if (from[axis] != 1) strides[axis + to.rank() - from.rank()] = stride;
    stride = CheckedMul(stride, from[axis]);
  }
  return strides;
}

AxisSplit SplitAtAxis(const Shape& shape, int axis) {
  return {DimProduct(shape, 0, axis), shape[axis], DimProduct(shape, axis + 1, shape.rank())};
}

void ForEachRun(const Shape& shape, std::span<const Shape> strides,
                FunctionRef<void(const StridedRun&)> body) {
  if (HasZeroDim(shape)) return;
  StridedRun run;
  const int outer_axes = MergeInnerAxes(shape, strides, run);
  const auto move = [&](int axis, int64_t distance) {
    for (size_t operand = 0; operand < strides.size(); ++operand) {
      run.offset[operand] += distance * strides[operand][axis];
    }
  };
  std::array<int64_t, Shape::kMaxRank> index{};
  while (true) {
    body(run);
    int axis = outer_axes - 1;
    for (; axis >= 0 && index[axis] + 1 == shape[axis]; --axis) {
      move(axis, -index[axis]);
      index[axis] = 0;
    }
    if (axis < 0) return;
    ++index[axis];
    move(axis, 1);
  }
}

void CopyStrided(const Shape& shape, int64_t element_size, const void* from,
                 const Shape& from_strides, void* to, const Shape& to_strides) {
  const std::array strides = {from_strides, to_strides};
  ForEachRun(shape, strides, [&](const StridedRun& run) {
    const std::byte* source = static_cast<const std::byte*>(from) + run.offset[0] * element_size;
    std::byte* target = static_cast<std::byte*>(to) + run.offset[1] * element_size;
    if (run.step[0] == 1 && run.step[1] == 1) {
      std::memmove(target, source, run.length * element_size);
    } else if (element_size == 1) {
      CopySpaced<1>(run, source, target);
    } else if (element_size == 2) {
      CopySpaced<2>(run, source, target);
    } else if (element_size == 4) {
      CopySpaced<4>(run, source, target);
    } else if (element_size == 8) {
      CopySpaced<8>(run, source, target);
    } else {
      CopySpaced<sizeof(StringElement)>(run, source, target);
    }
  });
}

void CopyElements(const TensorView& from, int64_t from_index, const TensorView& to,
                  int64_t to_index, int64_t count) {
  if (count == 0) return;
  const int64_t size = ElementSize(to.dtype);
  MoveBytes(from.as<std::byte>() + from_index * size, to.as<std::byte>() + to_index * size,
            count * size);
}

void FillTensor(const TensorView& tensor, const void* value) {
  const int64_t count = tensor.count();
  if (count == 0) return;
  if (value == nullptr) {
    std::memset(tensor.data, 0, tensor.size_bytes());
  } else {
    CopyStrided({count}, ElementSize(tensor.dtype), value, {0}, tensor.data, {1});
  }
}

}  // namespace lamina
