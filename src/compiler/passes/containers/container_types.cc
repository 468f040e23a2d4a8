#include "compiler/passes/containers/container_types.h"

#include "graph/containers.h"
#include "graph/lists.h"
#include "ops/forms/sequence.h"
#include "ops/operands.h"

namespace lamina {
namespace {

// A symbol is one size. Elements that were made on different trips of a loop may each have another.
Shape WithoutSymbols(Shape shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max(shape[axis], kUnknownDim);
  return shape;
}

Shape CommonDims(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) return Shape::UnknownRank();
  Shape common = a;
  for (int axis = 0; axis < common.rank(); ++axis) {
    if (common[axis] != b[axis]) common[axis] = kUnknownDim;
  }
  return common;
}

void SetContainerType(Value& value, DType dtype, const Shape& shape, const Container& container) {
  value.dtype = dtype;
  value.shape = WithoutSymbols(shape);
  value.container = container;
}

void SetEmptyType(Value& value, int64_t dtype_code, Container container) {
  container.is_always_empty = true;
  const DType dtype = dtype_code == 0 ? DType::kUndefined : DTypeFromOnnx(dtype_code);
  SetContainerType(value, dtype, Shape::UnknownRank(), container);
}

const Value& SequenceInput(const Node& node) {
  const Value& input = *node.input(0);
  if (input.container.kind != Container::kSequence || input.container.is_optional) {
    ThrowInvalid("'{}' must be a sequence", input.name);
  }
  return input;
}

void CheckPosition(const Value* position) {
  if (position == nullptr) return;
  RequirePlainTensor(*position);
  if (!kIndexTypes.Has(position->dtype) ||
      (position->shape.is_static() && position->shape.element_count() != 1)) {
    ThrowInvalid("its position must be one int32 or int64");
  }
}

void AddElementType(Value& sequence, const Value& element) {
  RequirePlainTensor(element);
  Value alone;
  alone.name = element.name;
  SetContainerType(alone, element.dtype, element.shape, {Container::kSequence});
  SetCommonType(sequence, alone, sequence);
}

Shape JoinedShape(const Node& concat, const Shape& element) {
  const int64_t axis = concat.attrs.Int("axis");
  const int added = concat.attrs.Flag("new_axis") ? 1 : 0;
  if (!element.has_rank()) return element;
  const int position = NormalizeAxis(axis, element.rank() + added);
  Shape joined = SubShape(element, 0, position);
  joined.push_back(kUnknownDim);
  for (const int64_t dim : element.dims().subspan(position + 1 - added)) joined.push_back(dim);
  return joined;
}

void InferSequenceMaker(const Node& node, Value& output) {
  if (node.op == "SplitToSequence") {
    for (const Value* input : node.inputs()) RequirePlainTensor(*input);
    NodeOperands operands(node);
    return SetContainerType(output, node.input(0)->dtype, CommonPieceShape(operands.operation()),
                            {Container::kSequence});
  }
  SetEmptyType(output, node.attrs.Int("dtype", 1), {Container::kSequence});
  for (const Value* element : node.inputs()) AddElementType(output, *element);
}

void InferSequenceUser(const Node& node, Value& output) {
  const Value& sequence = SequenceInput(node);
  CheckPosition(node.input(node.op == "SequenceInsert" ? 2 : 1));
  if (node.op == "SequenceLength") return SetContainerType(output, DType::kInt64, {}, {});
  CopyValueType(sequence, output);
  if (node.op == "SequenceInsert") AddElementType(output, *node.input(1));
  if (node.op == "SequenceAt" || node.op == "ConcatFromSequence") output.container = {};
  if (node.op == "ConcatFromSequence") output.shape = JoinedShape(node, sequence.shape);
}

void InferOptional(const Node& node, Value& output) {
  const Value* contents = node.input(0);
  if (contents == nullptr) {
    const std::span<const int64_t> type = node.attrs.Ints("type");
    if (type.size() != 2) ThrowInvalid("it needs an input or a type");
    return SetEmptyType(output, type[0],
                        {type[1] != 0 ? Container::kSequence : Container::kTensor, true});
  }
  if (contents->container.is_optional || contents->container.kind == Container::kMap) {
    ThrowInvalid("it can hold only a tensor or a sequence");
  }
  SetContainerType(output, contents->dtype, contents->shape, contents->container);
  output.container.is_optional = true;
}

void InferZipMap(const Node& node, Value& output) {
  const Value& scores = *node.input(0);
  RequirePlainTensor(scores);
  const Tensor labels = ClassLabels(node.attrs);
  const int64_t count = labels.shape()[0];
  if (scores.shape.has_rank() && (scores.shape.rank() < 1 || scores.shape.rank() > 2 ||
                                  !MayBeEqual(scores.shape.back(), count))) {
    ThrowInvalid("it has {} labels, but its input has the shape {}", count,
                 scores.shape.ToString());
  }
  SetContainerType(output, scores.dtype, {kUnknownDim, count}, {Container::kMap});
}

void InferAssembled(const Node& node, Value& output) {
  const auto kind = static_cast<Container::Kind>(node.attrs.Int("kind"));
  Shape shape = kind == Container::kSequence ? Shape::UnknownRank() : node.input(0)->shape;
  if (node.attrs.Has("dims")) shape = Shape(node.attrs.Ints("dims"));
  SetContainerType(output, node.input(0)->dtype, shape, {kind, node.input(2) != nullptr});
}

}  // namespace

void InferContainerNode(Node& node) {
  Value& output = *node.output();
  const std::string& op = node.op;
  if (op == "Identity" || op == "OptionalGetElement") {
    CopyValueType(*node.input(0), output);
    if (op == "OptionalGetElement") output.container.is_optional = false;
    if (output.container.is_plain()) output.container = {};
  } else if (op == "Optional") {
    InferOptional(node, output);
  } else if (op == "OptionalHasElement") {
    SetContainerType(output, DType::kBool, {}, {});
  } else if (op == kAssembleOp) {
    InferAssembled(node, output);
  } else if (op == kZipMapOp) {
    InferZipMap(node, output);
  } else if (op == "SequenceEmpty" || op == "SequenceConstruct" || op == "SplitToSequence") {
    InferSequenceMaker(node, output);
  } else {
    InferSequenceUser(node, output);
  }
}

void CopyValueType(const Value& from, Value& to) {
  to.dtype = from.dtype;
  to.shape = from.shape;
  to.container = from.container;
}

// What is always empty goes with any element type, since exporters seldom know the right one.
void SetCommonType(const Value& a, const Value& b, Value& common) {
  if (a.container.kind != b.container.kind) {
    ThrowInvalid("'{}' and '{}' must both be tensors, sequences or maps", a.name, b.name);
  }
  const Value& first = a.container.is_always_empty ? b : a;
  const Value& second = b.container.is_always_empty ? first : b;
  if (first.dtype != second.dtype) {
    ThrowInvalid("'{}' is {}, but '{}' is {}", a.name, DTypeName(a.dtype), b.name,
                 DTypeName(b.dtype));
  }
  Container container = first.container;
  container.is_optional = a.container.is_optional || b.container.is_optional;
  const Shape shape = CommonDims(first.shape, second.shape);
  common.dtype = first.dtype;
  common.shape = container.is_plain() ? shape : WithoutSymbols(shape);
  common.container = container;
}

}  // namespace lamina
