#include "ops/operands.h"

#include <algorithm>

namespace lamina {
namespace {

std::string DescribeTypes(TypeSet types) {
  std::vector<std::string> names;
  for (const DType dtype : kAllDTypes) {
    if (types.Has(dtype)) names.emplace_back(DTypeName(dtype));
  }
  return names.size() == 1 ? names[0] : "one of " + Join(names, ", ");
}

}  // namespace

void RequireType(const Operation& op, int input, TypeSet allowed) {
  if (!op.has_input(input) || allowed.Has(op.input(input).dtype)) return;
  ThrowInvalid("input {} is {}, and must be {}", input, DTypeName(op.input(input).dtype),
               DescribeTypes(allowed));
}

void RequireSameType(const Operation& op, int input, int other_input) {
  if (!op.has_input(input) || !op.has_input(other_input)) return;
  if (op.input(input).dtype == op.input(other_input).dtype) return;
  ThrowInvalid("input {} is {}, and must be {} like input {}", input,
               DTypeName(op.input(input).dtype), DTypeName(op.input(other_input).dtype),
               other_input);
}

void RequireRank(const Operation& op, int input, int min_rank, int max_rank) {
  if (!op.has_input(input) || !op.input(input).shape.has_rank()) return;
  const int rank = op.input(input).rank();
  if (rank >= min_rank && rank <= max_rank) return;
  if (min_rank == max_rank) {
    ThrowInvalid("input {} has rank {}, and must have rank {}", input, rank, min_rank);
  }
  ThrowInvalid("input {} has rank {}, and must have rank {} to {}", input, rank, min_rank,
               max_rank);
}

void RequireShape(const Operation& op, int input, const Shape& expected) {
  if (!op.has_input(input) || MayBeEqual(op.input(input).shape, expected)) return;
  ThrowInvalid("input {} has the shape {}, and must have {}", input,
               op.input(input).shape.ToString(), expected.ToString());
}

void RequireOneElement(const Operation& op, int input) {
  if (!op.has_input(input)) return;
  const Shape& shape = op.input(input).shape;
  for (const int64_t dim : shape) {
    if (!MayBeEqual(dim, 1)) {
      ThrowInvalid("input {} has the shape {}, and must be one number", input, shape.ToString());
    }
  }
}

void RequireBroadcastsTo(const Operation& op, int input, const Shape& target) {
  if (!op.has_input(input) || !target.has_rank()) return;
  const Shape& shape = op.input(input).shape;
  const int extra_axes = target.rank() - shape.rank();
  bool fits = extra_axes >= 0;
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    fits = shape[axis] == 1 || MayBeEqual(shape[axis], target[axis + extra_axes]);
  }
  if (!fits) {
    ThrowInvalid("input {} has the shape {}, which cannot be broadcast to {}", input,
                 shape.ToString(), target.ToString());
  }
}

int64_t MergeDims(int64_t a, int64_t b, std::string_view what) {
  if (!MayBeEqual(a, b)) ThrowInvalid("the inputs disagree on {}: {} and {}", what, a, b);
  return IsKnown(b) || a == kUnknownDim ? b : a;
}

Shape MergeShapes(const Shape& a, const Shape& b) {
  if (!MayBeEqual(a, b)) {
    ThrowInvalid("the shapes {} and {} must be equal", a.ToString(), b.ToString());
  }
  if (!a.has_rank()) return b;
  Shape merged = a;
  for (int axis = 0; axis < b.rank(); ++axis) merged[axis] = MergeDims(a[axis], b[axis], "a size");
  return merged;
}

int64_t DimOf(const Shape& shape, int axis) {
  return shape.has_rank() ? shape[NormalizeAxis(axis, shape.rank())] : kUnknownDim;
}

Shape UnknownDims(int64_t rank) {
  if (!IsKnown(rank)) return Shape::UnknownRank();
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(kUnknownDim);
  return shape;
}

void SetOutput(const Operation& op, int output, DType dtype, const Shape& shape) {
  if (!op.has_output(output)) return;
  op.output(output).dtype = dtype;
  op.output(output).shape = shape;
}

void InferLikeInput(const Operation& op) { SetOutput(op, 0, op.input(0).dtype, op.input(0).shape); }

double OneFlopPerOutput(const Operation& op) { return static_cast<double>(op.output(0).count()); }

double OneFlopPerInput(const Operation& op) { return static_cast<double>(op.input(0).count()); }

IntList::IntList(std::span<const int64_t> values) {
  for (const int64_t value : values) push_back(value);
}

void IntList::push_back(int64_t value) {
  if (size_ == kCapacity) {
    ThrowOverLimit("a list of axes or sizes has more than {} entries", kCapacity);
  }
  values_[size_++] = value;
}

bool IsReadable(const Operation& op, int input) {
  if (!op.has_input(input) || !op.input(input).shape.is_static()) return false;
  return op.has_value(input) || op.input(input).count() == 0;
}

std::optional<IntList> ReadInts(const Operation& op, int input) {
  if (!op.has_input(input)) return IntList();
  RequireType(op, input, kIndexTypes);
  RequireRank(op, input, 0, 1);
  if (!IsReadable(op, input)) return std::nullopt;
  const TensorView& list = op.input(input);
  const int64_t count = list.rank() == 0 ? 1 : list.shape[0];
  IntList values;
  for (int64_t index = 0; index < count; ++index) values.push_back(list.IntAt(index));
  return values;
}

std::optional<IntList> ReadIntsOrAttribute(const Operation& op, int input, std::string_view name,
                                           int input_since_opset) {
  if (op.opset >= input_since_opset) {
    if (op.attrs->Has(name)) {
      ThrowInvalid("'{}' is an input, not an attribute, from opset {}", name, input_since_opset);
    }
    return ReadInts(op, input);
  }
  if (op.has_input(input)) {
    ThrowInvalid("'{}' is an attribute, not an input, before opset {}", name, input_since_opset);
  }
  return IntList(op.attrs->Ints(name));
}

int64_t ListLength(const Operation& op, int input) {
  if (!op.has_input(input)) return 0;
  const Shape& shape = op.input(input).shape;
  if (!shape.has_rank()) return kUnknownDim;
  const int64_t length = DimProduct(shape, 0, shape.rank());
  return IsKnown(length) ? length : kUnknownDim;
}

Shape ReadShapeInput(const Operation& op, int input) {
  const std::optional<IntList> sizes = ReadInts(op, input);
  if (!sizes) return UnknownDims(ListLength(op, input));
  for (const int64_t size : *sizes) {
    if (size < 0) ThrowInvalid("input {} holds the negative size {}", input, size);
  }
  return Shape(sizes->span());
}

std::optional<int64_t> ReadInt(const Operation& op, int input) {
  RequireOneElement(op, input);
  if (!IsReadable(op, input)) return std::nullopt;
  return op.input(input).IntAt(0);
}

IntList NormalizeAxes(std::span<const int64_t> axes, int rank) {
  IntList normalized;
  for (const int64_t listed : axes) {
    const int axis = NormalizeAxis(listed, rank);
    if (std::find(normalized.begin(), normalized.end(), axis) != normalized.end()) {
      ThrowInvalid("axis {} is listed twice", axis);
    }
    normalized.push_back(axis);
  }
  return normalized;
}

AxisMask MaskOfAxes(std::span<const int64_t> axes, int rank) {
  AxisMask mask{};
  for (const int64_t axis : axes) mask[NormalizeAxis(axis, rank)] = true;
  return mask;
}

int ReadChoice(const Operation& op, std::string_view name,
               std::initializer_list<std::string_view> choices) {
  const std::string_view value = op.attrs->String(name, *choices.begin());
  const auto* found = std::find(choices.begin(), choices.end(), value);
  if (found == choices.end()) {
    ThrowInvalid("the attribute '{}' is '{}', and must be one of {}", name, value,
                 Join({choices.begin(), choices.end()}, ", "));
  }
  return static_cast<int>(found - choices.begin());
}

}  // namespace lamina
