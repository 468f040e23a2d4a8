#include "ops/families/math/layer_rules.h"

namespace lamina {

DType RequireFloats(const Operation& op, InputSet others) {
  RequireType(op, 0, kFloatTypes);
  for (int input = 1; input < op.input_count(); ++input) {
    if (others.Has(input)) RequireSameType(op, input);
  }
  return op.input(0).dtype;
}

void RequireFloat32s(const Operation& op) {
  RequireType(op, 0, {DType::kFloat32});
  RequireFloats(op);
}

Shape ShapeOfRank(const Operation& op, int input, int rank) {
  RequireRank(op, input, rank);
  const bool known = op.has_input(input) && op.input(input).shape.has_rank();
  return known ? op.input(input).shape : FilledShape(rank, kUnknownDim);
}

int64_t CountAttribute(const Operation& op, std::string_view name, int64_t fallback) {
  const int64_t count = fallback > 0 ? op.attrs->Int(name, fallback) : op.attrs->Int(name);
  if (count < 1) ThrowInvalid("{} is {}, and must be at least 1", name, count);
  return count;
}

int64_t BroadcastSource(const Shape& operand, const Shape& full, int64_t index) {
  const int offset = full.rank() - operand.rank();
  int64_t source = 0;
  int64_t stride = 1;
  for (int axis = operand.rank() - 1; axis >= 0; --axis) {
    const int64_t size = full[axis + offset];
    if (operand[axis] != 1) source += index % size * stride;
    stride *= operand[axis];
    index /= size;
  }
  return source;
}

void WriteOutput(const Operation& op, int output, int64_t index, double value) {
  if (!op.has_output(output)) return;
  StoreFromDouble(op.output(output).dtype, op.output(output).data, index, value);
}

}  // namespace lamina
