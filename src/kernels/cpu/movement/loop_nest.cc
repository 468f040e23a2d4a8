#include "kernels/cpu/movement/loop_nest.h"

#include <algorithm>

namespace lamina::cpu {

Shape StridesOf(const TensorView& tensor) {
  if (tensor.pitch == 0) return DenseStrides(tensor.shape);
  Shape padded = tensor.shape;
  padded[padded.rank() - 1] = tensor.pitch;
  return DenseStrides(padded);
}

Shape StridesOf(const TensorView& tensor, const Shape& shape) {
  const Shape own = StridesOf(tensor);
  Shape strides = FilledShape(shape.rank(), 0);
  const int added = shape.rank() - tensor.rank();
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.shape[axis] != 1) strides[added + axis] = own[axis];
  }
  return strides;
}

LoopNest::LoopNest(const Shape& shape, std::span<const Shape> strides)
    : operands_(static_cast<int>(strides.size())), count_(shape.element_count()) {
  for (int axis = shape.rank() - 1; axis >= 0 && count_ > 0; --axis) {
    if (shape[axis] == 1) continue;
    bool continues = rank_ > 0;
    for (int operand = 0; operand < operands_ && continues; ++operand) {
      const Axis& inner = axes_[rank_ - 1];
      continues = strides[operand][axis] == inner.size * inner.strides[operand];
    }
    if (continues) {
      axes_[rank_ - 1].size *= shape[axis];
      continue;
    }
    Axis& added = axes_[rank_++];
    added.size = shape[axis];
    for (int operand = 0; operand < operands_; ++operand) {
      added.strides[operand] = strides[operand][axis];
    }
  }
  if (rank_ == 0) axes_[0].strides.fill(1);
  rank_ = std::max(rank_, 2);
}

bool LoopNest::PairWithContiguousAxis(int operand) {
  if (axes_[0].strides[operand] <= 1) return false;
  for (int axis = 1; axis < rank_; ++axis) {
    if (axes_[axis].strides[operand] != 1) continue;
    std::rotate(axes_.begin() + 1, axes_.begin() + axis, axes_.begin() + axis + 1);
    if (axes_[0].size > axes_[1].size) std::swap(axes_[0], axes_[1]);
    return true;
  }
  return false;
}

void LoopNest::ForEachBlock(int64_t begin, int64_t end,
                            FunctionRef<void(const Block&)> body) const {
  std::array<int64_t, Shape::kMaxRank> index{};
  Block block;
  const auto move = [&](int axis, int64_t steps) {
    index[axis] += steps;
    for (int operand = 0; operand < operands_; ++operand) {
      block.offsets[operand] += steps * axes_[axis].strides[operand];
    }
  };
  for (int64_t axis = 0, rest = begin; rest != 0; rest /= axes_[axis++].size) {
    move(static_cast<int>(axis), rest % axes_[axis].size);
  }
  for (int64_t left = end - begin; left > 0;) {
    const bool whole_rows = index[0] == 0 && left >= columns();
    block.columns = std::min(left, columns() - index[0]);
    block.rows = whole_rows ? axes_[1].size - index[1] : 1;
    if (block.rows * block.columns > left) block.rows = left / block.columns;
    body(block);
    left -= block.rows * block.columns;
    if (left == 0) return;
    int axis = whole_rows ? 1 : 0;
    move(axis, whole_rows ? block.rows : block.columns);
    for (; index[axis] == axes_[axis].size; ++axis) {
      move(axis, -index[axis]);
      move(axis + 1, 1);
    }
  }
}

}  // namespace lamina::cpu
