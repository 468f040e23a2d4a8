#include "compiler/passes/normalize/control_flow_types.h"

#include "compiler/passes/containers/container_types.h"
#include "compiler/rewrite.h"

namespace lamina {
namespace {

// Where a Loop or Scan keeps its carried values.
struct CarriedLayout {
  int count = 0;
  int first_input = 0;        // Among the node's inputs, and the body's.
  int first_body_output = 0;  // They are the node's first outputs.
};

CarriedLayout CarriedLayoutOf(const Node& node) {
  if (node.op == kLoopOp) return {node.input_count() - 2, 2, 1};
  const int64_t scanned = node.attrs.Int("num_scan_inputs");
  if (scanned < 1 || scanned > node.input_count()) {
    ThrowInvalid("num_scan_inputs is {}, but it has {} inputs", scanned, node.input_count());
  }
  return {node.input_count() - static_cast<int>(scanned), 0, 0};
}

void RequireOneElement(const Value* value, DType dtype, std::string_view role) {
  if (value == nullptr) return;
  RequirePlainTensor(*value);
  if (value->dtype != dtype || (value->shape.is_static() && value->shape.element_count() != 1)) {
    ThrowInvalid("its {} must be one {}, but is {} {}", role, DTypeName(dtype),
                 value->shape.ToString(), DTypeName(value->dtype));
  }
}

void RequireEqualCounts(std::string_view what, int64_t of_subgraph, int64_t expected) {
  if (of_subgraph != expected) {
    ThrowInvalid("its subgraph has {} {}, but should have {}", of_subgraph, what, expected);
  }
}

int64_t ScanAxis(const Node& scan, std::string_view attribute, int index) {
  const std::span<const int64_t> axes = scan.attrs.Ints(attribute);
  if (!axes.empty() && index >= std::ssize(axes)) ThrowInvalid("{} is too short", attribute);
  return axes.empty() ? 0 : axes[index];
}

// The length of the scanned axes, which can also be taken off the body's inputs.
int64_t ScanLength(const Node& scan, bool slice_body_inputs) {
  const int first = CarriedLayoutOf(scan).count;
  int64_t length = kUnknownDim;
  for (int index = first; index < scan.input_count(); ++index) {
    const Shape& shape = scan.input(index)->shape;
    if (!shape.has_rank()) continue;
    const int axis = NormalizeAxis(ScanAxis(scan, "scan_input_axes", index - first), shape.rank());
    if (!MayBeEqual(length, shape[axis])) ThrowInvalid("its scanned inputs differ in length");
    if (!IsKnown(length)) length = shape[axis];
    Shape slice = SubShape(shape, 0, axis);
    for (int rest = axis + 1; rest < shape.rank(); ++rest) slice.push_back(shape[rest]);
    if (slice_body_inputs) scan.subgraphs[0]->inputs[index]->shape = slice;
  }
  return length;
}

// One trip's symbols mean nothing outside the loop.
Shape Stacked(const Shape& slice, int64_t axis, int64_t length) {
  if (!slice.has_rank()) return slice;
  const int position = NormalizeAxis(axis, slice.rank() + 1);
  Shape stacked;
  for (int index = 0; index <= slice.rank(); ++index) {
    if (index == position) stacked.push_back(length);
    if (index < slice.rank()) stacked.push_back(std::max(slice[index], kUnknownDim));
  }
  return stacked;
}

bool AlwaysFails(const Graph& branch) {
  return !branch.nodes().empty() && branch.nodes().front().op == kFailOp;
}

void TypeIfOutputs(Node& node) {
  const Graph& then_branch = *node.subgraphs[0];
  const Graph& else_branch = *node.subgraphs[1];
  for (size_t index = 0; index < node.outputs().size(); ++index) {
    const Value& a = *(AlwaysFails(then_branch) ? else_branch : then_branch).outputs()[index];
    const Value& b = *(AlwaysFails(else_branch) ? then_branch : else_branch).outputs()[index];
    SetCommonType(a, b, *node.outputs()[index]);
  }
}

void TypeLoopOutputs(Node& node) {
  const Graph& body = *node.subgraphs[0];
  const CarriedLayout carried = CarriedLayoutOf(node);
  const bool is_scan = node.op == kScanOp;
  if (!is_scan) RequireOneElement(body.outputs()[0], DType::kBool, "body's condition");
  const int64_t length = is_scan ? ScanLength(node, false) : kUnknownDim;
  for (int index = 0; index < std::ssize(node.outputs()); ++index) {
    Value& output = *node.output(index);
    const Value& result = *body.outputs()[carried.first_body_output + index];
    if (is_scan || index >= carried.count) RequirePlainTensor(result);
    if (index < carried.count) {
      SetCommonType(*node.input(carried.first_input + index), result, output);
      if (result.container.is_optional && !body.inputs[2 + index]->container.is_optional) {
        ThrowInvalid("'{}' is optional, but the value that it is carried to is not", result.name);
      }
      // A loop may start from an empty optional, and yet always give a value.
      if (!result.container.is_optional) output.container.is_optional = false;
    } else {
      output.dtype = result.dtype;
      const int64_t axis = is_scan ? ScanAxis(node, "scan_output_axes", index - carried.count) : 0;
      output.shape = Stacked(result.shape, axis, length);
    }
  }
}

}  // namespace

void TypeSubgraphInputs(Node& node) {
  const bool is_loop = node.op == kLoopOp;
  const bool is_if = node.op == kIfOp;
  for (const auto& subgraph : node.subgraphs) {
    RequireEqualCounts("inputs", std::ssize(subgraph->inputs), is_if ? 0 : node.input_count());
    RequireEqualCounts("outputs", std::ssize(subgraph->outputs()),
                       std::ssize(node.outputs()) + (is_loop ? 1 : 0));
  }
  if (is_if) {
    if (node.input_count() != 1) ThrowInvalid("it needs one input, the condition");
    return RequireOneElement(node.input(0), DType::kBool, "condition");
  }

  Graph& body = *node.subgraphs[0];
  if (node.op != kCallOp) {
    const int carried = CarriedLayoutOf(node).count;
    if (carried < 0 || carried > std::ssize(node.outputs()))
      ThrowInvalid("it has too few inputs or outputs");
  }
  for (int index = is_loop ? 2 : 0; index < node.input_count(); ++index) {
    if (node.input(index) == nullptr) ThrowInvalid("input {} is required", index);
    if (node.op == kScanOp) RequirePlainTensor(*node.input(index));
    CopyValueType(*node.input(index), *body.inputs[index]);
  }
  if (node.op == kScanOp) ScanLength(node, true);
  if (is_loop) {
    RequireOneElement(node.input(0), DType::kInt64, "trip count");
    RequireOneElement(node.input(1), DType::kBool, "condition");
    body.inputs[0]->dtype = DType::kInt64;
    body.inputs[1]->dtype = DType::kBool;
    for (Value* counter : {body.inputs[0], body.inputs[1]}) {
      counter->shape = FilledShape(counter->shape.rank(), 1);
    }
  }
}

bool WidenCarriedInputs(Node& node) {
  const Graph& body = *node.subgraphs[0];
  const CarriedLayout carried = CarriedLayoutOf(node);
  bool changed = false;
  for (int index = 0; index < carried.count; ++index) {
    Value& input = *body.inputs[carried.first_input + index];
    const ValueFacts before = input;
    SetCommonType(input, *body.outputs()[carried.first_body_output + index], input);
    changed = changed || before.shape != input.shape || before.container != input.container;
  }
  return changed;
}

void ForgetCarriedShapes(Node& node) {
  const CarriedLayout carried = CarriedLayoutOf(node);
  for (int index = 0; index < carried.count; ++index) {
    Value& input = *node.subgraphs[0]->inputs[carried.first_input + index];
    input.shape = Shape::UnknownRank();
    // SequenceMap's results start without a type, and are only appended to.
    input.container.is_always_empty = input.dtype == DType::kUndefined;
  }
}

void TypeOutputsFromSubgraphs(Node& node) {
  if (node.op == kIfOp) return TypeIfOutputs(node);
  if (node.op != kCallOp) return TypeLoopOutputs(node);
  for (size_t index = 0; index < node.outputs().size(); ++index) {
    CopyValueType(*node.subgraphs[0]->outputs()[index], *node.outputs()[index]);
  }
}

}  // namespace lamina
