#include "program/plan_nesting.h"

#include <algorithm>

#include "program/plan_lifetimes.h"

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

// One of Slice's lists: an attribute in the oldest opsets, and later an input. Nothing if it is
// not a constant.
std::optional<std::vector<int64_t>> SliceList(const Operation& op, std::string_view attribute,
                                              int input) {
  const std::span<const int64_t> listed = op.attrs->Ints(attribute);
  std::vector<int64_t> values(listed.begin(), listed.end());
  if (!op.has_input(input)) return values;
  if (!op.has_value(input)) return std::nullopt;
  values.resize(op.input(input).count());
  for (int64_t index = 0; index < std::ssize(values); ++index) {
    values[index] = op.input(input).IntAt(index);
  }
  return values;
}

std::optional<Nesting> NestSlice(const ProgramDef& program, const Call& call) {
  CallOperands operands(program, call);
  const Operation op = operands.operation();
  const auto starts = SliceList(op, "starts", 1);
  const auto axes = SliceList(op, "axes", 3);
  const auto steps = SliceList(op, "steps", 4);
  if (!starts || !axes || !steps) return std::nullopt;
  if (std::any_of(steps->begin(), steps->end(), [](int64_t step) { return step != 1; })) {
    return std::nullopt;
  }
  const Shape& shape = op.input(0).shape;
  std::optional<Nesting> nesting = Nesting{call.inputs[0], {{call.outputs[0], 0}}};
  int cut_axes = 0;
  for (int64_t index = 0; index < std::ssize(*starts); ++index) {
    const int axis =
        NormalizeAxis(index < std::ssize(*axes) ? (*axes)[index] : index, shape.rank());
    if (op.output(0).shape[axis] == shape[axis]) continue;
    if (++cut_axes > 1) return std::nullopt;
    const int64_t start = (*starts)[index];
    nesting = NestAlongAxis(program, call.inputs[0], call.outputs, axis,
                            start < 0 ? std::max<int64_t>(start + shape[axis], 0) : start);
  }
  return nesting;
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
