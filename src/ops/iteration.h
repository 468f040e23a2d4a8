#pragma once

#include <array>
#include <span>

#include "base/function_ref.h"
#include "base/tensor/tensor_view.h"

// How reference kernels walk over tensors. Shapes are static, and nothing here allocates. Indices
// and strides are held in a Shape, and strides count elements.
namespace lamina {

// Calls `body` for each index of `shape` in row-major order: once for a scalar, never if empty.
void ForEachIndex(const Shape& shape, FunctionRef<void(const Shape& index)> body);

inline int64_t OffsetOf(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.rank(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

// The strides that read a dense tensor of shape `from` as if it had been broadcast to `to`.
Shape BroadcastStrides(const Shape& from, const Shape& to);

// A shape seen as [outer, length, inner] around one axis.
struct AxisSplit {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  int64_t Offset(int64_t outer_index, int64_t position, int64_t inner_index) const {
    return (outer_index * length + position) * inner + inner_index;
  }
};
AxisSplit SplitAtAxis(const Shape& shape, int axis);

// A stretch of elements over which every operand moves by a fixed step.
struct StridedRun {
  static constexpr int kMaxOperands = 9;

  int64_t length = 1;
  std::array<int64_t, kMaxOperands> offset{};
  std::array<int64_t, kMaxOperands> step{};

  int64_t At(int operand, int64_t index) const { return offset[operand] + index * step[operand]; }
};

// Covers `shape` in row-major order with runs that are as long as the operands' strides allow.
void ForEachRun(const Shape& shape, std::span<const Shape> strides,
                FunctionRef<void(const StridedRun& run)> body);

// Copies a block of `shape` between two strided arrays. Strides may be zero or negative.
void CopyStrided(const Shape& shape, int64_t element_size, const void* from,
                 const Shape& from_strides, void* to, const Shape& to_strides);

// Copies `count` consecutive elements between tensors of one type. They may overlap.
void CopyElements(const TensorView& from, int64_t from_index, const TensorView& to,
                  int64_t to_index, int64_t count);

// Sets every element of a dense tensor to the one at `value`, or to zero if that is null.
void FillTensor(const TensorView& tensor, const void* value);

// The address of a dense tensor's element.
inline std::byte* ElementAt(const TensorView& tensor, int64_t index) {
  return tensor.as<std::byte>() + index * ElementSize(tensor.dtype);
}

}  // namespace lamina
