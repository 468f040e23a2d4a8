#pragma once

#include <array>
#include <span>

#include "base/function_ref.h"
#include "base/tensor/tensor_view.h"

namespace lamina::cpu {

// In elements, as all strides here are.
struct MatrixStrides {
  int64_t row = 0;
  int64_t column = 1;

  MatrixStrides Swapped() const { return {column, row}; }
};

// The strides of a tensor that may have a pitch.
Shape StridesOf(const TensorView& tensor);
// The strides that read it as if it had been broadcast to `shape`.
Shape StridesOf(const TensorView& tensor, const Shape& shape);

// A walk over several strided operands at once, with as few axes as their strides allow. Its two
// innermost axes are handed to the caller as matrices, so that short rows cost no call each.
class LoopNest {
 public:
  static constexpr int kMaxOperands = 9;
  using Offsets = std::array<int64_t, kMaxOperands>;

  struct Block {
    int64_t rows = 0;
    int64_t columns = 0;
    Offsets offsets{};
  };

  LoopNest(const Shape& shape, std::span<const Shape> strides);

  int64_t count() const { return count_; }
  int64_t columns() const { return axes_[0].size; }
  MatrixStrides strides(int operand) const {
    return {axes_[1].strides[operand], axes_[0].strides[operand]};
  }

  // If `operand` is contiguous along an axis other than the innermost, makes blocks span the two,
  // with the longer as their rows, and returns true.
  bool PairWithContiguousAxis(int operand);

  // Covers the positions [begin, end) of the walk.
  void ForEachBlock(int64_t begin, int64_t end, FunctionRef<void(const Block&)> body) const;

 private:
  struct Axis {
    int64_t size = 1;
    Offsets strides{};
  };

  std::array<Axis, Shape::kMaxRank> axes_;  // Innermost first.
  int rank_ = 0;
  int operands_;
  int64_t count_ = 1;
};

}  // namespace lamina::cpu
