#include <algorithm>

#include "ops/families/families.h"
#include "ops/iteration.h"
#include "ops/operands.h"

namespace lamina {
namespace {

void RunView(const Operation& op, Workspace) {
  if (op.input(0).data == op.output(0).data) return;
  CopyElements(op.input(0), 0, op.output(0), 0, op.output(0).count());
}

[[noreturn]] void ThrowCannotReshape(const Shape& input, const IntList& target) {
  std::vector<std::string> sizes;
  for (const int64_t size : target) sizes.push_back(std::to_string(size));
  ThrowInvalid("the shape {} cannot be reshaped to [{}]", input.ToString(), Join(sizes, ", "));
}

// The size that -1 stands for. Axes copied from the input cancel out, so it is often known, or
// still a symbol, where the element count is not.
int64_t DeduceReshapeDim(const Shape& input, const IntList& target, bool zero_copies) {
  if (!input.has_rank()) return kUnknownDim;
  int64_t known = 1;
  int64_t unknown = 1;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (zero_copies && axis < target.size() && target[axis] == 0) continue;
    int64_t& product = IsKnown(input[axis]) ? known : unknown;
    product = MulDims(product, input[axis]);
  }
  int64_t divisor = 1;
  for (const int64_t size : target) {
    if (size == 0 && !zero_copies) ThrowCannotReshape(input, target);
    if (size > 0) divisor = CheckedMul(divisor, size);
  }
  if (known % divisor != 0) return kUnknownDim;
  return MulDims(known / divisor, unknown);
}

Shape ReshapedShape(const Shape& input, const IntList& target, bool zero_copies) {
  Shape shape(target.span());
  bool deduced = false;
  for (int axis = 0; axis < target.size(); ++axis) {
    if (target[axis] == 0 && zero_copies) {
      if (input.has_rank() && axis >= input.rank()) ThrowCannotReshape(input, target);
      shape[axis] = DimOf(input, axis);
    } else if (target[axis] < 0) {
      if (target[axis] != -1 || deduced) ThrowCannotReshape(input, target);
      shape[axis] = DeduceReshapeDim(input, target, zero_copies);
      deduced = true;
    }
  }
  if (input.is_static() && (!shape.is_static() || shape.element_count() != input.element_count())) {
    ThrowCannotReshape(input, target);
  }
  return shape;
}

void InferReshape(const Operation& op) {
  const std::optional<IntList> target = ReadInts(op, 1);
  SetOutput(op, 0, op.input(0).dtype,
            target ? ReshapedShape(op.input(0).shape, *target, !op.attrs->Flag("allowzero"))
                   : UnknownDims(ListLength(op, 1)));
}

void InferFlatten(const Operation& op) {
  const Shape& input = op.input(0).shape;
  const int64_t listed = op.attrs->Int("axis", 1);
  SetOutput(op, 0, op.input(0).dtype, UnknownDims(2));
  if (!input.has_rank()) return;
  const int axis = listed == input.rank() ? input.rank() : NormalizeAxis(listed, input.rank());
  op.output(0).shape = {DimProduct(input, 0, axis), DimProduct(input, axis, input.rank())};
}

void InferSqueeze(const Operation& op) {
  const Shape& input = op.input(0).shape;
  const std::optional<IntList> axes = ReadIntsOrAttribute(op, 1, "axes", 13);
  op.output(0).dtype = op.input(0).dtype;
  if (!input.has_rank() || !axes || (axes->empty() && !input.is_static())) return;
  const AxisMask listed = MaskOfAxes(axes->span(), input.rank());
  Shape shape;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (listed[axis] && !MayBeEqual(input[axis], 1)) {
      ThrowInvalid("axis {} of the shape {} is not 1", axis, input.ToString());
    }
    if (axes->empty() ? input[axis] != 1 : !listed[axis]) shape.push_back(input[axis]);
  }
  op.output(0).shape = shape;
}

void InferUnsqueeze(const Operation& op) {
  const Shape& input = op.input(0).shape;
  const std::optional<IntList> axes = ReadIntsOrAttribute(op, 1, "axes", 13);
  if (!op.has_input(1) && !op.attrs->Has("axes")) ThrowInvalid("it needs axes");
  op.output(0).dtype = op.input(0).dtype;
  if (!input.has_rank()) return;
  if (!axes) {
    op.output(0).shape = UnknownDims(AddDims(input.rank(), ListLength(op, 1)));
    return;
  }
  Shape shape = FilledShape(input.rank() + axes->size(), 1);
  const AxisMask added = MaskOfAxes(NormalizeAxes(axes->span(), shape.rank()).span(), shape.rank());
  int input_axis = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!added[axis]) shape[axis] = input[input_axis++];
  }
  op.output(0).shape = shape;
}

void InferDropout(const Operation& op) {
  RequireType(op, 0, kFloatTypes);
  RequireType(op, 1, kFloatTypes);
  RequireType(op, 2, kBoolType);
  RequireOneElement(op, 1);
  const bool may_train = op.has_input(2) && ReadInt(op, 2) != 0;
  if (may_train && !(IsReadable(op, 1) && op.input(1).DoubleAt(0) == 0)) {
    ThrowInvalid("training mode needs lamina.TrainingDropout, which the compiler puts here");
  }
  InferLikeInput(op);
  SetOutput(op, 1, op.opset >= 10 ? DType::kBool : op.input(0).dtype, op.input(0).shape);
}

void RunDropout(const Operation& op, Workspace workspace) {
  RunView(op, workspace);
  if (!op.has_output(1)) return;
  const TensorView& mask = op.output(1);
  StoreFromDouble(mask.dtype, mask.data, 0, 1);
  FillTensor(mask, mask.data);
}

// The dimensions that Shape reports.
std::span<const int64_t> ReportedDims(const Operation& op) {
  const int64_t rank = op.input(0).rank();
  const auto clamp = [rank](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamp(op.attrs->Int("start", 0));
  const int64_t end = std::max(start, clamp(op.attrs->Int("end", rank)));
  return op.input(0).shape.dims().subspan(start, end - start);
}

void InferShapeQuery(const Operation& op) {
  const int64_t length = std::ssize(ReportedDims(op));
  SetOutput(op, 0, DType::kInt64, {op.input(0).shape.has_rank() ? length : kUnknownDim});
}

void RunShapeQuery(const Operation& op, Workspace) {
  const std::span<const int64_t> dims = ReportedDims(op);
  std::copy(dims.begin(), dims.end(), op.output(0).as<int64_t>());
}

void InferSize(const Operation& op) { SetOutput(op, 0, DType::kInt64, {}); }

void RunSize(const Operation& op, Workspace) { *op.output(0).as<int64_t>() = op.input(0).count(); }

constexpr OpDef ViewDef(std::string_view name, Arity inputs, std::string_view attributes,
                        decltype(OpDef::infer) infer) {
  return {.name = name,
          .inputs = inputs,
          .attributes = attributes,
          .infer = infer,
          .shape_inputs = inputs.max > 1 ? InputSet{1} : InputSet(),
          .run = RunView,
          .is_view = true};
}

constexpr OpDef kReshapeOps[] = {
    ViewDef("Identity", {1, 1}, "", InferLikeInput),
    ViewDef("Reshape", {2, 2}, "allowzero", InferReshape),
    ViewDef("Flatten", {1, 1}, "axis", InferFlatten),
    ViewDef("Squeeze", {1, 2}, "axes", InferSqueeze),
    ViewDef("Unsqueeze", {1, 2}, "axes", InferUnsqueeze),
    {.name = "Dropout",
     .inputs = {1, 3},
     .outputs = {1, 2},
     .attributes = "ratio seed",
     .infer = InferDropout,
     .shape_inputs = {1, 2},
     .run = RunDropout,
     .is_view = true},
    {.name = "Shape", .attributes = "start end", .infer = InferShapeQuery, .run = RunShapeQuery},
    {.name = "Size", .infer = InferSize, .run = RunSize},
};

}  // namespace

Family<OpDef> ReshapeOps() { return kFamilyOf<kReshapeOps>; }

}  // namespace lamina
