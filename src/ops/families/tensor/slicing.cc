#include <algorithm>
#include <cstring>
#include <limits>

#include "ops/families/families.h"
#include "ops/forms/rows.h"
#include "ops/geometry.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

// PyTorch joins an empty vector to tensors of any rank, and its exports keep that.
bool MayBeEmptyVector(const Shape& shape) { return shape.rank() == 1 && MayBeEqual(shape[0], 0); }

void InferConcat(const Operation& op) {
  const int64_t listed_axis = op.attrs->Int("axis");
  const bool joins_vectors = std::all_of(op.inputs.begin(), op.inputs.end(),
                                         [](const TensorView& input) { return input.rank() == 1; });
  Shape shape = Shape::UnknownRank();
  int64_t length = 0;
  int axis = 0;
  for (int index = 0; index < op.input_count(); ++index) {
    RequireSameType(op, index);
    Shape part = op.input(index).shape;
    if (!joins_vectors && MayBeEmptyVector(part)) continue;
    if (!part.has_rank()) {
      length = kUnknownDim;
      continue;
    }
    axis = NormalizeAxis(listed_axis, part.rank());
    length = AddDims(length, part[axis]);
    part[axis] = kUnknownDim;
    if (!MayBeEqual(shape, part)) {
      ThrowInvalid("input {} has the shape {}, which cannot be joined to {} along axis {}", index,
                   op.input(index).shape.ToString(), shape.ToString(), axis);
    }
    shape = MergeShapes(shape, part);
  }
  if (shape.has_rank()) shape[axis] = length;
  SetOutput(op, 0, op.input(0).dtype, shape);
}

// Calls `copy(in_part, in_whole, size)` for each stretch of bytes that a part has in the whole.
template <typename Copy>
void ForEachPartRow(const TensorView& whole, std::span<const TensorView> parts, int64_t listed_axis,
                    const Copy& copy) {
  const int64_t rows = DimProduct(whole.shape, 0, NormalizeAxis(listed_axis, whole.rank()));
  const int64_t whole_row = whole.size_bytes() / rows;
  auto* start = whole.as<std::byte>();
  for (const TensorView& part : parts) {
    const int64_t part_row = part.size_bytes() / rows;
    for (int64_t row = 0; row < rows && part_row > 0; ++row) {
      copy(part.as<std::byte>() + row * part_row, start + row * whole_row, part_row);
    }
    start += part_row;
  }
}

void RunConcat(const Operation& op, Workspace) {
  ForEachPartRow(op.output(0), op.inputs, op.attrs->Int("axis"),
                 [](const std::byte* part, std::byte* whole, int64_t size) {
                   if (part != whole) std::memmove(whole, part, size);
                 });
}

std::optional<RowRange> ConcatInputRows(const Operation& op, int input, RowRange rows) {
  if (op.input(input).rank() != 4 || NormalizeAxis(op.attrs->Int("axis"), 4) < 2)
    return std::nullopt;
  return rows;
}

// The size that the model gives for one of Split's outputs. There may be too many for an IntList.
int64_t ListedSplitSize(const Operation& op, int output) {
  if (op.has_input(1) && !IsReadable(op, 1)) return kUnknownDim;
  const int64_t size =
      op.has_input(1) ? op.input(1).IntAt(output) : op.attrs->Ints("split")[output];
  if (size < 0) ThrowInvalid("the size of part {} is {}", output, size);
  return size;
}

int64_t EvenSplitSize(const Operation& op, int64_t length, int output) {
  const int64_t parts = op.output_count();
  if (!IsKnown(length)) return parts == 1 ? length : kUnknownDim;
  if (length % parts != 0 && op.opset < 18) {
    ThrowInvalid("an axis of {} cannot be split into {} equal parts", length, parts);
  }
  const int64_t chunk = CeilDiv(length, parts);
  return std::clamp<int64_t>(length - CheckedMul(chunk, output), 0, chunk);
}

void InferSplit(const Operation& op) {
  RequireType(op, 1, kIndexTypes);
  RequireRank(op, 1, 0, 1);
  const int64_t listed = op.has_input(1) ? ListLength(op, 1) : std::ssize(op.attrs->Ints("split"));
  const int64_t parts = listed > 0 ? listed : op.attrs->Int("num_outputs", op.output_count());
  if (parts != op.output_count()) {
    ThrowInvalid("it makes {} parts, but has {} outputs", parts, op.output_count());
  }
  const Shape& input = op.input(0).shape;
  for (TensorView& output : op.outputs) output.dtype = op.input(0).dtype;
  if (!input.has_rank()) return;
  const int axis = NormalizeAxis(op.attrs->Int("axis", 0), input.rank());
  int64_t total = 0;
  for (int index = 0; index < op.output_count(); ++index) {
    Shape& shape = op.output(index).shape = input;
    shape[axis] = listed == 0 ? EvenSplitSize(op, input[axis], index) : ListedSplitSize(op, index);
    total = AddDims(total, shape[axis]);
  }
  if (!MayBeEqual(total, input[axis])) {
    ThrowInvalid("the parts add up to {}, but axis {} has size {}", total, axis, input[axis]);
  }
}

void RunSplit(const Operation& op, Workspace) {
  ForEachPartRow(op.input(0), op.outputs, op.attrs->Int("axis", 0),
                 [](std::byte* part, const std::byte* whole, int64_t size) {
                   if (part != whole) std::memmove(part, whole, size);
                 });
}

struct SliceLists {
  std::optional<IntList> starts;
  std::optional<IntList> ends;
  std::optional<IntList> axes;  // Normalised, with the default filled in.
  std::optional<IntList> steps;

  bool known() const { return starts && ends && axes && steps; }
};

SliceLists ReadSliceLists(const Operation& op) {
  SliceLists lists{ReadIntsOrAttribute(op, 1, "starts", 10), ReadIntsOrAttribute(op, 2, "ends", 10),
                   ReadIntsOrAttribute(op, 3, "axes", 10), ReadInts(op, 4)};
  if (op.opset >= 10 ? !op.has_input(1) || !op.has_input(2) : !op.attrs->Has("starts")) {
    ThrowInvalid("it needs starts and ends");
  }
  const int64_t count = lists.starts ? lists.starts->size() : ListLength(op, 1);
  const bool default_axes = lists.axes && lists.axes->empty();
  const bool default_steps = lists.steps && lists.steps->empty();
  if (default_axes && !IsKnown(count)) lists.axes.reset();
  for (int64_t index = 0; index < count && (default_axes || default_steps); ++index) {
    if (default_axes) lists.axes->push_back(index);
    if (default_steps) lists.steps->push_back(1);
  }
  for (const auto* list : {&lists.ends, &lists.axes, &lists.steps}) {
    if (IsKnown(count) && list->has_value() && (*list)->size() != count) {
      ThrowInvalid("starts, ends, axes and steps must have the same length");
    }
  }
  if (lists.axes) lists.axes = NormalizeAxes(lists.axes->span(), op.input(0).rank());
  return lists;
}

struct AxisSlice {
  int64_t start = 0;
  int64_t step = 1;
  int64_t length = 0;
};

AxisSlice SliceOfAxis(const SliceLists& lists, int index, int64_t dim) {
  int64_t start = lists.starts.value()[index];
  int64_t end = lists.ends.value()[index];
  const int64_t step = lists.steps.value()[index];
  if (step == 0) ThrowInvalid("a step is 0");
  if (!IsKnown(dim)) {
    // Exporters write "to the end" as the largest 32-bit or 64-bit integer.
    const bool whole = start == 0 && step == 1 && end >= std::numeric_limits<int32_t>::max();
    return {.length = whole ? dim : kUnknownDim};
  }
  if (dim == 0) return {};
  const int64_t last = step > 0 ? dim : dim - 1;
  start = std::clamp<int64_t>(start < 0 ? start + dim : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + dim : end, step > 0 ? 0 : -1, last);
  // A step beyond the axis takes one element, and would overflow the strides.
  const int64_t short_step = std::clamp(step, -dim, dim);
  const int64_t distance = step > 0 ? end - start : start - end;
  if (distance <= 0) return {};
  return {start, short_step, CeilDiv(distance, std::abs(short_step))};
}

void InferSlice(const Operation& op) {
  InferLikeInput(op);
  Shape& shape = op.output(0).shape;
  if (!shape.has_rank()) return;
  const SliceLists lists = ReadSliceLists(op);
  if (!lists.axes) {
    shape = UnknownDims(shape.rank());
    return;
  }
  for (int index = 0; index < lists.axes->size(); ++index) {
    int64_t& dim = shape[static_cast<int>((*lists.axes)[index])];
    dim = lists.known() ? SliceOfAxis(lists, index, dim).length : kUnknownDim;
  }
}

void RunSlice(const Operation& op, Workspace) {
  const TensorView& input = op.input(0);
  const SliceGeometry slice = ReadSliceGeometry(op);
  Shape strides = DenseStrides(input.shape);
  const int64_t first = OffsetOf(slice.starts, strides);
  for (int axis = 0; axis < input.rank(); ++axis) strides[axis] *= slice.steps[axis];
  CopyStrided(slice.lengths, ElementSize(input.dtype), ElementAt(input, first), strides,
              op.output(0).data, DenseStrides(slice.lengths));
}

constexpr OpDef kSlicingOps[] = {
    {.name = "Concat",
     .inputs = {1, Arity::kAny},
     .attributes = "axis",
     .infer = InferConcat,
     .run = RunConcat,
     .input_rows = ConcatInputRows,
     .row_pace = RowForRow},
    {.name = "Split",
     .inputs = {1, 2},
     .outputs = {1, Arity::kAny},
     .attributes = "axis split num_outputs",
     .infer = InferSplit,
     .shape_inputs = {1},
     .run = RunSplit},
    {.name = "Slice",
     .inputs = {1, 5},
     .attributes = "starts ends axes",
     .infer = InferSlice,
     .shape_inputs = {1, 2, 3, 4},
     .run = RunSlice},
};

}  // namespace

SliceGeometry ReadSliceGeometry(const Operation& op) {
  const Shape& input = op.input(0).shape;
  SliceGeometry geometry{FilledShape(input.rank(), 0), FilledShape(input.rank(), 1), input};
  const SliceLists lists = ReadSliceLists(op);
  if (!lists.known()) ThrowInvalid("the bounds of a slice are not known");
  for (int index = 0; index < lists.axes->size(); ++index) {
    const auto axis = static_cast<int>((*lists.axes)[index]);
    const AxisSlice slice = SliceOfAxis(lists, index, input[axis]);
    geometry.starts[axis] = slice.start;
    geometry.steps[axis] = slice.step;
    geometry.lengths[axis] = slice.length;
  }
  return geometry;
}

Family<OpDef> SlicingOps() { return kFamilyOf<kSlicingOps>; }

}  // namespace lamina
