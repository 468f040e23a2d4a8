#include "program/plan/plan_nesting.h"

#include <algorithm>

#include "ops/geometry.h"
#include "program/plan/plan_lifetimes.h"

namespace lamina {
namespace {

// Parts that follow one another along `axis`, from position `start`.
std::optional<Nesting> NestAlongAxis(const ProgramDef& program, TensorId whole,
                                     std::span<const TensorId> parts, int axis, int64_t start) {
  const TensorDef& tensor = program.tensors[whole];
  const int rank = tensor.shape.rank();
  Nesting nesting{.whole = whole, .by_columns = DimProduct(tensor.shape, 0, axis) != 1};
  if (nesting.by_columns && axis != rank - 1) return std::nullopt;
  const int64_t stride = DimProduct(tensor.shape, axis + 1, rank) * ElementSize(tensor.dtype);
  for (const TensorId part : parts) {
    if (TensorBytes(program.tensors[part]) == 0) continue;
    nesting.parts.push_back({part, CheckedMul(start, stride)});
    start = CheckedAdd(start, program.tensors[part].shape[axis]);
  }
  return nesting;
}

std::optional<Nesting> NestSlice(const ProgramDef& program, const Call& call) {
  CallOperands operands(program, call);
  const Operation op = operands.operation();
  for (int input = 1; input < op.input_count(); ++input) {
    if (op.has_input(input) && !op.has_value(input)) return std::nullopt;
  }
  const SliceGeometry slice = ReadSliceGeometry(op);
  const Shape& shape = op.input(0).shape;
  std::optional<int> cut_axis;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (slice.steps[axis] != 1 && slice.lengths[axis] > 1) return std::nullopt;
    if (slice.lengths[axis] == shape[axis]) continue;
    if (cut_axis) return std::nullopt;
    cut_axis = axis;
  }
  if (!cut_axis) return Nesting{call.inputs[0], {{call.outputs[0], 0}}};
  return NestAlongAxis(program, call.inputs[0], call.outputs, *cut_axis, slice.starts[*cut_axis]);
}

std::optional<Nesting> NestByOperator(const ProgramDef& program, const Call& call) {
  if (call.def->is_view) return Nesting{call.inputs[0], {{call.outputs[0], 0}}};
  if (call.op == "Slice") return NestSlice(program, call);
  const bool joins = call.op == "Concat";
  const TensorId whole = joins ? call.outputs[0] : call.inputs[0];
  const int axis = NormalizeAxis(call.attrs.Int("axis", 0), program.tensors[whole].shape.rank());
  return NestAlongAxis(program, whole, joins ? call.inputs : call.outputs, axis, 0);
}

}  // namespace

std::optional<Nesting> FindNesting(const ProgramDef& program, const Call& call) {
  const bool is_view = call.def->is_view && call.outputs.size() == 1;
  if (!is_view && call.op != "Concat" && call.op != "Split" && call.op != "Slice") {
    return std::nullopt;
  }
  if (std::all_of(call.outputs.begin(), call.outputs.end(),
                  [&](TensorId id) { return TensorBytes(program.tensors[id]) == 0; })) {
    return std::nullopt;
  }
  return NestByOperator(program, call);
}

std::optional<Placement> PlacePart(const ProgramDef& program, const Nesting& nesting,
                                   const Nesting::Part& part, const Placement& whole) {
  if (!nesting.by_columns && whole.pitch != 0) return std::nullopt;
  Placement placement = whole;
  placement.offset_bytes = CheckedAdd(whole.offset_bytes, part.offset_bytes);
  if (nesting.by_columns && whole.pitch == 0) {
    const int64_t width = program.tensors[nesting.whole].shape.back();
    if (width != program.tensors[part.tensor].shape.back()) placement.pitch = width;
  }
  return placement;
}

}  // namespace lamina
