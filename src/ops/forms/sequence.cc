#include "ops/forms/sequence.h"

#include <algorithm>

#include "ops/operands.h"

namespace lamina {
namespace {

// The specification ignores `keepdims` beside a `split`. But PyTorch writes `unbind` with a scalar
// split of 1, and counts on ONNX Runtime to drop the axis. Nothing until the split can be read.
std::optional<bool> SplitDropsAxis(const Operation& split) {
  if (split.attrs->Flag("keepdims", true)) return false;
  if (!split.has_input(1)) return true;
  const TensorView& lengths = split.input(1);
  if (lengths.shape.has_rank() && lengths.rank() > 0) return false;
  if (!IsReadable(split, 1)) return std::nullopt;
  return lengths.IntAt(0) == 1;
}

}  // namespace

std::optional<int64_t> SequencePosition(int64_t position, int64_t length, bool may_be_end) {
  if (position < -length || position > length || (position == length && !may_be_end)) {
    return std::nullopt;
  }
  return position < 0 ? position + length : position;
}

std::optional<SequenceSplit> SequenceSplit::Read(const Operation& op) {
  RequireType(op, 1, kIndexTypes);
  RequireRank(op, 1, 0, 1);
  const Shape& shape = op.input(0).shape;
  const int64_t axis = op.attrs->Int("axis", 0);
  SequenceSplit split;
  split.drops_axis_ = SplitDropsAxis(op).value_or(false);
  if (!shape.has_rank()) return std::nullopt;
  split.axis_ = NormalizeAxis(axis, shape.rank());
  split.total_ = shape[split.axis_];
  if (op.has_input(1) && !IsReadable(op, 1)) return std::nullopt;

  if (op.has_input(1) && op.input(1).rank() == 1) {
    split.lengths_ = &op.input(1);
    split.count_ = op.input(1).count();
    int64_t sum = 0;
    for (int64_t piece = 0; piece < split.count_; ++piece) {
      if (split.LengthOf(piece) < 0) ThrowInvalid("a piece has a negative length");
      sum = CheckedAdd(sum, split.LengthOf(piece));
    }
    if (!MayBeEqual(sum, split.total_)) {
      ThrowInvalid("the pieces add up to {}, but the axis has {}", sum, split.total_);
    }
  } else {
    if (op.has_input(1)) split.step_ = op.input(1).IntAt(0);
    if (split.step_ < 1) ThrowInvalid("the pieces have the length {}", split.step_);
    if (IsKnown(split.total_)) split.count_ = CeilDiv(split.total_, split.step_);
  }
  if (!IsKnown(split.total_)) return std::nullopt;
  return split;
}

int64_t SequenceSplit::LengthOf(int64_t piece) const {
  return lengths_ != nullptr ? lengths_->IntAt(piece) : std::min(step_, total_ - piece * step_);
}

Shape CommonPieceShape(const Operation& split) {
  const std::optional<SequenceSplit> known = SequenceSplit::Read(split);
  Shape shape = split.input(0).shape;
  if (!shape.has_rank()) return shape;
  const int axis = NormalizeAxis(split.attrs->Int("axis", 0), shape.rank());
  const std::optional<bool> drops_axis = SplitDropsAxis(split);
  if (!drops_axis) return Shape::UnknownRank();
  if (*drops_axis) {
    Shape rest = SubShape(shape, 0, axis);
    for (int later = axis + 1; later < shape.rank(); ++later) rest.push_back(shape[later]);
    return rest;
  }
  shape[axis] = split.has_input(1) ? kUnknownDim : 1;
  for (int64_t piece = 0; split.has_input(1) && known && piece < known->count(); ++piece) {
    const int64_t length = known->LengthOf(piece);
    shape[axis] = piece == 0 || shape[axis] == length ? length : kUnknownDim;
  }
  return shape;
}

}  // namespace lamina
