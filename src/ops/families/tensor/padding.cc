#include <algorithm>

#include "ops/families/families.h"
#include "ops/geometry.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

enum class PadMode : uint8_t { kConstant, kReflect, kEdge, kWrap };

PadMode ReadPadMode(const Operation& op) {
  return static_cast<PadMode>(ReadChoice(op, "mode", {"constant", "reflect", "edge", "wrap"}));
}

// The listed axes, or all of them.
IntList AxesOrAll(std::span<const int64_t> listed, int rank) {
  IntList axes = NormalizeAxes(listed, rank);
  for (int axis = 0; axis < rank && listed.empty(); ++axis) axes.push_back(axis);
  return axes;
}

// How much of an axis is left once negative pads have cropped it.
int64_t KeptLength(int64_t dim, const PadAmounts& pads, int axis) {
  const int64_t cropped =
      CheckedAdd(std::min<int64_t>(pads.before[axis], 0), std::min<int64_t>(pads.after[axis], 0));
  return std::max<int64_t>(dim + cropped, 0);
}

int64_t PaddedDim(int64_t dim, const PadAmounts& pads, int axis, PadMode mode) {
  const int64_t added = CheckedAdd(pads.before[axis], pads.after[axis]);
  if (!IsKnown(dim)) return added == 0 ? dim : kUnknownDim;
  const int64_t padded = CheckedAdd(dim, added);
  if (padded < 0) ThrowInvalid("the pads remove more than the {} elements of axis {}", dim, axis);
  if (KeptLength(dim, pads, axis) == 0 && padded > 0 && mode != PadMode::kConstant) {
    ThrowInvalid("axis {} has no elements to repeat", axis);
  }
  return padded;
}

void InferPad(const Operation& op) {
  const PadMode mode = ReadPadMode(op);
  op.attrs->Float("value", 0);
  RequireSameType(op, 2);
  if (ListLength(op, 2) > 0) RequireOneElement(op, 2);
  InferLikeInput(op);
  Shape& shape = op.output(0).shape;
  const std::optional<PadAmounts> pads = ReadPadAmounts(op);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = pads ? PaddedDim(shape[axis], *pads, axis, mode) : kUnknownDim;
  }
}

// Copies the part of the input that survives cropping to its place in the output.
void CopyPadInterior(const TensorView& input, const TensorView& output, const PadAmounts& pads) {
  Shape kept;
  Shape input_corner;
  Shape output_corner;
  for (int axis = 0; axis < input.rank(); ++axis) {
    kept.push_back(KeptLength(input.shape[axis], pads, axis));
    if (kept.back() == 0) return;
    input_corner.push_back(std::max<int64_t>(-pads.before[axis], 0));
    output_corner.push_back(std::max<int64_t>(pads.before[axis], 0));
  }
  const Shape from = DenseStrides(input.shape);
  const Shape to = DenseStrides(output.shape);
  CopyStrided(kept, ElementSize(input.dtype), ElementAt(input, OffsetOf(input_corner, from)), from,
              ElementAt(output, OffsetOf(output_corner, to)), to);
}

// The position in [0, length) that is repeated at `position`, which lies outside that range.
int64_t RepeatedPosition(PadMode mode, int64_t position, int64_t length) {
  if (mode == PadMode::kEdge || length == 1) return position < 0 ? 0 : length - 1;
  const int64_t period = mode == PadMode::kWrap ? length : 2 * (length - 1);
  const int64_t phase = (position % period + period) % period;
  return phase < length ? phase : period - phase;
}

// Fills the border of one axis with copies of whole slabs. Corners are copied before they are
// right, and the pass over their last padded axis mends them.
void RepeatIntoBorder(const TensorView& output, int axis, int64_t first, int64_t length,
                      PadMode mode) {
  const AxisSplit split = SplitAtAxis(output.shape, axis);
  const Shape slab = {split.outer, split.inner};
  const Shape strides = {split.length * split.inner, 1};
  const auto fill = [&](int64_t position) {
    const int64_t source = first + RepeatedPosition(mode, position - first, length);
    CopyStrided(slab, ElementSize(output.dtype), ElementAt(output, source * split.inner), strides,
                ElementAt(output, position * split.inner), strides);
  };
  for (int64_t position = 0; position < first; ++position) fill(position);
  for (int64_t position = first + length; position < split.length; ++position) fill(position);
}

void FillWithPadValue(const Operation& op) {
  const TensorView& output = op.output(0);
  if (ListLength(op, 2) != 0) return FillTensor(output, op.input(2).data);
  if (!op.attrs->Has("value")) return FillTensor(output, nullptr);
  StoreFromDouble(output.dtype, output.data, 0, op.attrs->Float("value"));
  FillTensor(output, output.data);
}

void RunPad(const Operation& op, Workspace) {
  const TensorView& input = op.input(0);
  const PadAmounts pads = ReadPadAmounts(op).value();
  const PadMode mode = ReadPadMode(op);
  if (mode == PadMode::kConstant) FillWithPadValue(op);
  CopyPadInterior(input, op.output(0), pads);
  for (int axis = 0; axis < input.rank() && mode != PadMode::kConstant; ++axis) {
    RepeatIntoBorder(op.output(0), axis, std::max<int64_t>(pads.before[axis], 0),
                     KeptLength(input.shape[axis], pads, axis), mode);
  }
}

void InferCenterCropPad(const Operation& op) {
  const Shape sizes = ReadShapeInput(op, 1);
  InferLikeInput(op);
  Shape& shape = op.output(0).shape;
  if (!shape.has_rank()) return;
  const IntList axes = AxesOrAll(op.attrs->Ints("axes"), shape.rank());
  if (!MayBeEqual(ListLength(op, 1), axes.size())) {
    ThrowInvalid("it has {} sizes for {} axes", ListLength(op, 1), axes.size());
  }
  for (int index = 0; index < axes.size(); ++index) {
    shape[static_cast<int>(axes[index])] = DimOf(sizes, index);
  }
}

void RunCenterCropPad(const Operation& op, Workspace) {
  PadAmounts pads;
  for (int axis = 0; axis < op.input(0).rank(); ++axis) {
    const int64_t added = op.output(0).shape[axis] - op.input(0).shape[axis];
    pads.before.push_back(added / 2);
    pads.after.push_back(added - added / 2);
  }
  FillTensor(op.output(0), nullptr);
  CopyPadInterior(op.input(0), op.output(0), pads);
}

constexpr OpDef kPaddingOps[] = {
    {.name = "Pad",
     .inputs = {1, 4},
     .attributes = "mode pads value",
     .infer = InferPad,
     .shape_inputs = {1, 3},
     .run = RunPad},
    {.name = "CenterCropPad",
     .since_opset = 18,
     .inputs = {2, 2},
     .attributes = "axes",
     .infer = InferCenterCropPad,
     .shape_inputs = {1},
     .run = RunCenterCropPad},
};

}  // namespace

std::optional<PadAmounts> ReadPadAmounts(const Operation& op) {
  const std::optional<IntList> pads = ReadIntsOrAttribute(op, 1, "pads", 11);
  const std::optional<IntList> listed_axes = ReadInts(op, 3);
  const Shape& input = op.input(0).shape;
  if (!pads || !listed_axes || !input.has_rank()) return std::nullopt;
  PadAmounts amounts{FilledShape(input.rank(), 0), FilledShape(input.rank(), 0)};
  if (op.has_input(3) && listed_axes->empty() && pads->empty()) return amounts;
  const IntList axes = AxesOrAll(listed_axes->span(), input.rank());
  if (pads->size() != 2 * axes.size()) {
    ThrowInvalid("it has {} pads, and needs two for each of {} axes", pads->size(), axes.size());
  }
  for (int index = 0; index < axes.size(); ++index) {
    amounts.before[static_cast<int>(axes[index])] = (*pads)[index];
    amounts.after[static_cast<int>(axes[index])] = (*pads)[index + axes.size()];
  }
  return amounts;
}

Family<OpDef> PaddingOps() { return kFamilyOf<kPaddingOps>; }

}  // namespace lamina
