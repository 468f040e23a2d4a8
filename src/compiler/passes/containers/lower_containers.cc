#include <algorithm>
#include <unordered_map>

#include "base/tensor/ports.h"
#include "compiler/passes/containers/container_types.h"
#include "compiler/passes/normalize/control_flow_types.h"
#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "graph/containers.h"
#include "graph/lists.h"
#include "ops/forms/sequence.h"

// Replaces each sequence, optional and map by the tensors that are its parts. So programs, and all
// that runs, verifies, sends or reports on them, know only tensors.
namespace lamina {
namespace {

constexpr std::string_view kJoinOp = "lamina.SequenceJoin";

struct Parts {
  Value* values = nullptr;
  Value* index = nullptr;    // A sequence's table, or a map's keys.
  Value* present = nullptr;  // Of an optional.
};

Attributes WithKnownDims(Attributes attributes, Shape shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max(shape[axis], kUnknownDim);
  if (shape.has_rank()) attributes.SetInts("dims", shape.dims());
  return attributes;
}

class ContainerLowering {
 public:
  explicit ContainerLowering(Model& model) : model_(model) {}

  bool Run() {
    LowerNodes(model_.main);
    LowerModelOutputs();
    return changed_;
  }

 private:
  // The parts of `value` as a container of the type of `like`, which may be more general. What is
  // always empty has no parts until now, since only its use tells their type.
  Parts PartsAs(Value* value, const Value& like) {
    Parts parts = value->container.is_plain() ? Parts{value} : parts_[value];
    const auto constant = [&](std::string_view role, Tensor tensor) {
      return model_.NewConstant(fmt::format("{}:{}", value->name, role), std::move(tensor));
    };
    if (parts.values == nullptr) {
      const bool is_sequence = like.container.kind == Container::kSequence;
      const Shape shape = is_sequence ? Shape{0} : WithOpenDimsAsZero(like.shape);
      const DType dtype = like.dtype != DType::kUndefined ? like.dtype : DType::kFloat32;
      parts.values = constant("values", Tensor::Zeros(dtype, shape));
      if (is_sequence) {
        parts.index = constant("table", Tensor::Zeros(DType::kInt64, {0, kSequenceRowLength}));
      }
    }
    if (!like.container.is_optional) {
      parts.present = nullptr;
    } else if (parts.present == nullptr) {
      parts.present = constant("present", ScalarTensor(true));
    }
    return parts;
  }

  // Gives a new value to each part that a container like `like` has.
  Parts DeclareParts(Value& value, const Value& like) {
    const auto part = [&](std::string_view role) {
      return model_.NewValue(fmt::format("{}:{}", value.name, role));
    };
    const Parts parts{value.container.is_plain() ? &value : part("values"),
                      like.container.kind != Container::kTensor ? part("index") : nullptr,
                      like.container.is_optional ? part("present") : nullptr};
    if (!value.container.is_plain()) parts_[&value] = parts;
    changed_ = changed_ || !like.container.is_plain();
    return parts;
  }

  static void Append(std::vector<Value*>& list, const Parts& parts) {
    for (Value* part : {parts.values, parts.index, parts.present}) {
      if (part != nullptr) list.push_back(part);
    }
  }

  void LowerNodes(Graph& graph) {
    graph.ForEachNode([this](Node& node) {
      try {
        if (node.op == kIfOp) return LowerIf(node);
        if (node.op == kLoopOp) return LowerLoop(node);
        if (node.op == kFailOp) return LowerFailure(node);
        for (const auto& subgraph : node.subgraphs) LowerNodes(*subgraph);
        if (node.def != nullptr || FindContainerComposite(node.op) == nullptr) return;
        Expansion steps(model_, node, Expansion::kInferLater);
        LowerOperator(node, steps);
        steps.Finish();
        changed_ = true;
      } catch (const Error& error) {
        RethrowWithContext(error, Describe(node));
      }
    });
  }

  void LowerFailure(Node& node) {
    std::vector<Value*> outputs;
    for (Value* output : node.outputs()) {
      const Parts parts = DeclareParts(*output, *output);
      parts.values->dtype = output->dtype;
      if (parts.index != nullptr) parts.index->dtype = DType::kInt64;
      if (parts.present != nullptr) parts.present->dtype = DType::kBool;
      Append(outputs, parts);
    }
    std::vector<int64_t> dtypes;
    dtypes.reserve(outputs.size());
    for (const Value* output : outputs) dtypes.push_back(static_cast<int64_t>(output->dtype));
    node.attrs.Set("dtypes", std::move(dtypes));
    node.SetOutputs(outputs);
  }

  void LowerIf(Node& node) {
    for (const auto& branch : node.subgraphs) {
      LowerNodes(*branch);
      std::vector<Value*> results;
      for (size_t index = 0; index < node.outputs().size(); ++index) {
        Append(results, PartsAs(branch->outputs()[index], *node.outputs()[index]));
      }
      branch->sink().SetInputs(results);
    }
    std::vector<Value*> outputs;
    for (Value* output : node.outputs()) Append(outputs, DeclareParts(*output, *output));
    node.SetOutputs(outputs);
  }

  void LowerLoop(Node& node) {
    Graph& body = *node.subgraphs[0];
    const int carried = node.input_count() - 2;
    std::vector<Value*> inputs = {node.input(0), node.input(1)};
    std::vector<Value*> parameters = {body.inputs[0], body.inputs[1]};
    std::vector<Value> types(carried);
    for (int index = 0; index < carried; ++index) {
      Value& parameter = *body.inputs[2 + index];
      CopyValueType(*node.output(index), types[index]);
      types[index].container.is_optional = parameter.container.is_optional;
      Append(inputs, PartsAs(node.input(2 + index), types[index]));
      Append(parameters, DeclareParts(parameter, types[index]));
    }
    LowerNodes(body);

    std::vector<Value*> results = {body.outputs()[0]};
    std::vector<Value*> outputs;
    for (int index = 0; index < std::ssize(node.outputs()); ++index) {
      const Value& like = index < carried ? types[index] : *node.output(index);
      Append(results, PartsAs(body.outputs()[1 + index], like));
      Append(outputs, DeclareParts(*node.output(index), like));
    }
    MoveDeclaredShapes(node, std::ssize(parameters) - std::ssize(body.inputs));
    body.inputs = parameters;
    body.sink().SetInputs(results);
    node.SetInputs(inputs);
    node.SetOutputs(outputs);
  }

  // The attribute has an entry for each of the body's results, and matters for the stacked ones.
  static void MoveDeclaredShapes(Node& loop, int64_t added_results) {
    const std::span<const int64_t> declared = loop.attrs.Ints("declared_shapes");
    if (added_results == 0 || declared.empty()) return;
    std::vector<int64_t> moved(added_results, -1);
    moved.insert(moved.end(), declared.begin(), declared.end());
    loop.attrs.Set("declared_shapes", std::move(moved));
  }

  void LowerOperator(const Node& node, Expansion& steps) {
    Value& output = *node.output();
    Value* input = node.input(0);
    if (node.op == "SequenceEmpty") return;
    if (node.op == kAssembleOp) {
      parts_[&output] = {input, node.input(1), node.input(2)};
      if (output.container.kind != Container::kSequence) return;
      parts_[&output].index = steps.Add("lamina.SequenceIndex", {input, node.input(1)},
                                        WithKnownDims({}, output.shape));
    } else if (node.op == "Optional") {
      parts_[&output] = input != nullptr
                            ? PartsAs(input, output)
                            : Parts{.present = steps.Constant("present", ScalarTensor(false))};
    } else if (node.op == "OptionalHasElement") {
      output.ReplaceAllUsesWith(PartsAs(input, *input).present);
    } else if (node.op == "OptionalGetElement") {
      LowerOptionalGet(node, steps, PartsAs(input, *input));
    } else if (node.op == kZipMapOp) {
      LowerZipMap(node, steps);
    } else if (node.op == "SplitToSequence") {
      const Node& split = steps.AddNode(2, "lamina.SequenceSplit", node.inputs(), node.attrs);
      parts_[&output] = {split.output(0), split.output(1)};
    } else if (node.op == "SequenceConstruct") {
      parts_[&output] = PartsAs(&output, output);
      for (Value* element : node.inputs())
        parts_[&output] = Insert(steps, parts_[&output], element);
    } else if (node.op == "SequenceInsert") {
      parts_[&output] = Insert(steps, PartsAs(input, output), node.input(1), node.input(2));
    } else {
      LowerSequenceUser(node, steps, PartsAs(input, *input));
    }
  }

  static Parts Insert(Expansion& steps, const Parts& sequence, Value* element,
                      Value* position = nullptr) {
    Value* table =
        steps.Add("lamina.SequenceInsert", {sequence.index, sequence.values, element, position});
    return {steps.Add("lamina.SequenceAppend", {sequence.values, element}), table};
  }

  void LowerSequenceUser(const Node& node, Expansion& steps, const Parts& sequence) {
    Value& output = *node.output();
    if (node.op == "SequenceErase") {
      const Node& erase = steps.AddNode(2, "lamina.SequenceErase", {sequence.index, node.input(1)});
      parts_[&output] = {sequence.values, erase.output()};
    } else if (node.op == "SequenceLength") {
      Value* first = steps.Constant("axis", ScalarTensor(int64_t{0}));
      steps.SetOutput(0, steps.Add("Gather", {steps.Add("Shape", {sequence.index}), first}));
    } else {
      Value* rows = node.op == "SequenceAt"
                        ? steps.Add("lamina.SequenceFind", {sequence.index, node.input(1)})
                        : sequence.index;
      steps.SetOutput(
          0, steps.Add(kJoinOp, {sequence.values, rows}, WithKnownDims(node.attrs, output.shape)));
    }
  }

  void LowerOptionalGet(const Node& node, Expansion& steps, const Parts& optional) {
    Value& output = *node.output();
    const bool is_tensor = output.container.is_plain();
    Value* contents = is_tensor ? optional.values : optional.index;
    Value* checked = steps.AddNode(2, "lamina.OptionalGet", {contents, optional.present}).output();
    if (is_tensor) return steps.SetOutput(0, checked);
    if (!output.container.is_always_empty) parts_[&output] = {optional.values, checked};
  }

  // The columns are put in the order of their keys, which is the only order that a map has.
  void LowerZipMap(const Node& node, Expansion& steps) {
    const Tensor labels = ClassLabels(steps.attrs());
    const Tensor order = SortedKeyPositions(labels);
    const std::span<const int64_t> columns = order.values<int64_t>();
    const int64_t count = labels.shape()[0];
    Value* scores = node.input(0);
    if (scores->shape.rank() != 2 || scores->shape[1] != count) {
      // Splitting into one part checks the number of columns when the model runs.
      Value* rows = steps.Add("Flatten", {scores}, {{"axis", int64_t{-1}}});
      scores = steps.Add("Split", {rows, steps.Ints({count})}, {{"axis", int64_t{1}}});
    }
    if (std::ssize(columns) != count || !std::is_sorted(columns.begin(), columns.end())) {
      scores =
          steps.Add("Gather", {scores, steps.Constant("order", order)}, {{"axis", int64_t{1}}});
    }
    parts_[node.output()] = {scores, steps.Constant("keys", Picked(labels, order))};
  }

  Value* AddAtEnd(const std::string& name, std::string_view op, const std::vector<Value*>& inputs,
                  Attributes attributes) {
    Value* result = model_.NewValue(name);
    model_.main.Insert(nullptr, op, inputs, {result}, std::move(attributes))->provenance = {
        .name = name, .cause = "the model gives a sequence"};
    return result;
  }

  // The elements' values in order, and their shapes.
  void PackSequenceOutput(const std::string& name, const Shape& element, Parts& parts) {
    const auto number = [&](int64_t value) {
      return IntsConstant(model_, fmt::format("{}:{}", name, value), {&value, 1});
    };
    const int64_t end = element.has_rank() ? 1 + element.rank() : kSequenceRowLength;
    parts.values = AddAtEnd(name + ":flat", kJoinOp, {parts.values, parts.index},
                            WithKnownDims({{"flat", int64_t{1}}}, {kUnknownDim}));
    parts.index = AddAtEnd(PortName(name, PortRole::kShapes), "Slice",
                           {parts.index, number(1), number(end), number(1)}, {});
  }

  void LowerModelOutputs() {
    Node& sink = model_.main.sink();
    const int count = sink.input_count();
    for (int index = 0; index < count; ++index) {
      Value& output = *sink.input(index);
      if (output.container.is_plain()) continue;
      const std::string name = model_.output_names[index];
      const auto add_port = [&](Value* part, PortRole role) {
        if (part == nullptr) return;
        model_.port_roles[PortName(name, role)] = role;
        model_.output_names.push_back(PortName(name, role));
        sink.SetInput(sink.input_count(), part);
      };
      Parts parts = PartsAs(&output, output);
      const bool is_sequence = output.container.kind == Container::kSequence;
      if (is_sequence) PackSequenceOutput(name, output.shape, parts);
      sink.SetInput(index, parts.values);
      add_port(parts.index, is_sequence ? PortRole::kShapes : PortRole::kKeys);
      add_port(parts.present, PortRole::kPresence);
      changed_ = true;
    }
  }

  Model& model_;
  std::unordered_map<const Value*, Parts> parts_;
  bool changed_ = false;
};

}  // namespace

bool LowerContainers(Model& model) { return ContainerLowering(model).Run(); }

bool UsesContainers(Model& model) {
  bool found = false;
  model.ForEachNode([&found](Node& node) {
    found = found || (node.def == nullptr && FindContainerComposite(node.op) != nullptr);
  });
  return found;
}

}  // namespace lamina
