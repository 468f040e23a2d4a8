#include "compiler/passes/containers/container_resolver.h"

#include <algorithm>

#include "base/limits.h"
#include "compiler/passes/containers/container_types.h"
#include "compiler/rewrite.h"
#include "graph/lists.h"
#include "ops/forms/sequence.h"

namespace lamina {
namespace {

bool IsSequence(const Value* value) { return value->container.kind == Container::kSequence; }

// Nothing unless the position is constant and valid. An omitted one is the last possible.
std::optional<int64_t> KnownPosition(const Value* position, int64_t length, bool may_be_end) {
  if (position == nullptr) return SequencePosition(may_be_end ? length : -1, length, may_be_end);
  if (!position->is_constant()) return std::nullopt;
  return SequencePosition(position->view().IntAt(0), length, may_be_end);
}

std::vector<Node*> FoldTo(Model& model, Node& node, Tensor value) {
  node.output()->SetConstant(std::move(value));
  model.Drop(&node, "folded");
  return {};
}

void CheckMapOperands(const Node& map) {
  const Graph& body = *map.subgraphs[0];
  if (body.inputs.size() != map.inputs().size() || body.outputs().size() != map.outputs().size()) {
    ThrowInvalid("its body must have as many inputs and outputs as it has");
  }
  if (!IsSequence(map.input(0))) ThrowInvalid("its first input must be a sequence");
}

// A Loop that reads an element of each sequence, and carries a growing one for each output.
std::vector<Node*> MapAsLoop(Model& model, Node& map) {
  Graph& body = *map.subgraphs[0];
  const std::string& name = map.provenance.name;
  const auto add_to_body = [&](Node* before, std::string_view op, const std::vector<Value*>& inputs,
                               Value* output) {
    body.Insert(before, op, inputs, {output})->provenance = PartOf(map, output->name + ":element");
    return output;
  };
  Value* trip = model.NewValue(name + ":trip");
  Value* condition = model.NewValue(name + ":condition");
  Node* first = body.nodes().empty() ? nullptr : &body.nodes().front();
  for (int index = 0; index < map.input_count(); ++index) {
    if (IsSequence(map.input(index))) {
      add_to_body(first, "SequenceAt", {map.input(index), trip}, body.inputs[index]);
    } else {
      body.inputs[index]->ReplaceAllUsesWith(map.input(index));
    }
  }

  Expansion steps(model, map, Expansion::kInferLater);
  std::vector<Value*> loop_inputs = {steps.Add("SequenceLength", {map.input(0)}), nullptr};
  std::vector<Value*> results = {condition};
  body.inputs = {trip, condition};
  for (size_t index = 0; index < map.outputs().size(); ++index) {
    const std::string& output = map.outputs()[index]->name;
    loop_inputs.push_back(steps.Add("SequenceEmpty", {}, {{"dtype", int64_t{0}}}));
    body.inputs.push_back(model.NewValue(output + ":before"));
    results.push_back(add_to_body(nullptr, "SequenceInsert",
                                  {body.inputs.back(), body.outputs()[index]},
                                  model.NewValue(output + ":after")));
  }
  body.sink().SetInputs(results);
  Node& loop = steps.AddNode(0, kLoopOp, loop_inputs);
  loop.subgraphs = std::exchange(map.subgraphs, {});
  loop.SetOutputs(map.outputs());
  return steps.Finish();
}

// Copies the body of a SequenceMap, which has no subgraphs. The first copy takes over its layers.
// `copies` maps the body's inputs at first, and then all its values.
void CopyBody(Expansion& steps, const Graph& body, int64_t trip,
              std::unordered_map<Value*, Value*>& copies) {
  for (const Node& node : body.nodes()) {
    std::vector<Value*> inputs = node.inputs();
    for (Value*& input : inputs) input = copies.try_emplace(input, input).first->second;
    const int output_count = static_cast<int>(node.outputs().size());
    Node& copy = steps.AddNode(output_count, node.op, inputs);
    static_cast<NodeFacts&>(copy) = node;
    if (trip > 0) copy.provenance = PartOf(node, fmt::format("{}[{}]", node.provenance.name, trip));
    for (int index = 0; index < output_count; ++index) {
      copy.output(index)->name = fmt::format("{}[{}]", node.output(index)->name, trip);
      copies[node.output(index)] = copy.output(index);
    }
  }
}

}  // namespace

bool ContainerResolver::Handles(const Node& node) {
  if (node.def == nullptr) return FindContainerComposite(node.op) != nullptr;
  return node.op == "Identity" && node.input_count() == 1 && node.outputs().size() == 1 &&
         node.input(0) != nullptr && !node.input(0)->container.is_plain();
}

std::vector<Node*> ContainerResolver::Visit(Node& node, bool shapes_are_final) {
  const bool is_from_source = !node.provenance.layers.empty();
  if (node.def == nullptr && is_from_source) CheckSignature(*FindContainerComposite(node.op), node);
  if (node.op == kSequenceMapOp) {
    CheckMapOperands(node);
    const std::optional<int64_t> length = shapes_are_final ? UnrolledLength(node) : std::nullopt;
    return length ? UnrollMap(node, *length) : MapAsLoop(model_, node);
  }
  InferContainerNode(node);
  if (!shapes_are_final) return {};
  if (std::optional<Elements> elements = ElementsAfter(node)) {
    known_elements_ += std::ssize(*elements);
    if (known_elements_ <= limits::kFollowedElements) known_[node.output()] = *std::move(elements);
    return {};
  }
  return ResolveRead(node);
}

const ContainerResolver::Elements* ContainerResolver::ElementsOf(const Value* container) const {
  const auto found = known_.find(container);
  return found != known_.end() ? &found->second : nullptr;
}

// For a node that makes a sequence or an optional, which counts as a sequence of at most one.
std::optional<ContainerResolver::Elements> ContainerResolver::ElementsAfter(
    const Node& node) const {
  if (known_elements_ > limits::kFollowedElements) return std::nullopt;
  if (node.op == "SplitToSequence") return PiecesOf(node);
  Elements elements;
  if (node.op == "SequenceEmpty" || node.op == "SequenceConstruct" || node.op == "Optional") {
    for (Value* input : node.inputs()) elements.push_back({input});
    return elements;
  }
  const bool inserts = node.op == "SequenceInsert";
  const Elements* before = ElementsOf(node.input(0));
  if (before == nullptr || (!inserts && node.op != "SequenceErase")) return std::nullopt;
  const auto position = KnownPosition(node.input(inserts ? 2 : 1), std::ssize(*before), inserts);
  if (!position) return std::nullopt;
  elements = *before;
  if (inserts) {
    elements.insert(elements.begin() + *position, {node.input(1)});
  } else {
    elements.erase(elements.begin() + *position);
  }
  return elements;
}

std::optional<ContainerResolver::Elements> ContainerResolver::PiecesOf(const Node& split) {
  NodeOperands operands(split);
  const std::optional<SequenceSplit> cuts = SequenceSplit::Read(operands.operation());
  if (!cuts || cuts->count() > limits::kFollowedElements) return std::nullopt;
  Elements pieces;
  for (int64_t piece = 0, begin = 0; piece < cuts->count(); ++piece) {
    const int64_t end = begin + cuts->LengthOf(piece);
    pieces.push_back({split.input(0), true, cuts->drops_axis(), cuts->axis(), begin, end});
    begin = end;
  }
  return pieces;
}

Value* ContainerResolver::Cut(Expansion& steps, const Element& element) {
  if (!element.is_piece) return element.tensor;
  Value* axes = steps.Ints({element.axis});
  Value* piece = steps.Add(
      "Slice", {element.tensor, steps.Ints({element.begin}), steps.Ints({element.end}), axes});
  steps.Main(piece);
  return element.drops_axis ? steps.Add("Squeeze", {piece, axes}) : piece;
}

// What cannot be resolved, an invalid position included, is left for run time.
std::vector<Node*> ContainerResolver::ResolveRead(Node& node) {
  Value* input = node.input(0);
  const Elements* elements = ElementsOf(input);
  const bool is_optional = input != nullptr && input->container.is_optional;
  if (node.op == "OptionalHasElement" && (!is_optional || elements != nullptr)) {
    return FoldTo(model_, node, ScalarTensor(is_optional ? !elements->empty() : input != nullptr));
  }
  if (node.op == "Identity" || (node.op == "OptionalGetElement" && !is_optional)) {
    Bypass(model_, node, input);
    return {};
  }
  if (elements == nullptr) return {};
  if (node.op == "SequenceLength") {
    return FoldTo(model_, node, ScalarTensor<int64_t>(std::ssize(*elements)));
  }
  if (node.op == "ConcatFromSequence") return ResolveConcat(node, *elements);
  if (node.op != "SequenceAt" && node.op != "OptionalGetElement") return {};

  const auto position = KnownPosition(node.input(1), std::ssize(*elements), false);
  if (!position) return {};
  const Element& element = (*elements)[*position];
  if (!element.is_piece) {
    Bypass(model_, node, element.tensor);
    return {};
  }
  Expansion steps(model_, node, Expansion::kInferLater);
  steps.SetOutput(0, Cut(steps, element));
  return steps.Finish();
}

std::vector<Node*> ContainerResolver::ResolveConcat(Node& node, const Elements& elements) {
  unrolled_nodes_ += std::ssize(elements);
  if (elements.empty() || unrolled_nodes_ > limits::kUnrolledNodes) return {};
  const int64_t axis = node.attrs.Int("axis");
  Expansion steps(model_, node, Expansion::kInferLater);
  std::vector<Value*> parts;
  for (const Element& element : elements) {
    Value* part = Cut(steps, element);
    if (node.attrs.Flag("new_axis")) part = steps.Add("Unsqueeze", {part, steps.Ints({axis})});
    parts.push_back(part);
  }
  steps.SetOutput(0, steps.Main(steps.Add("Concat", parts, {{"axis", axis}})));
  return steps.Finish();
}

// The common length of the sequences, if it is known and the body can be copied that often.
std::optional<int64_t> ContainerResolver::UnrolledLength(Node& map) const {
  const Elements* first = ElementsOf(map.input(0));
  if (first == nullptr || first->empty()) return std::nullopt;
  for (const Value* input : map.inputs()) {
    const Elements* elements = ElementsOf(input);
    if (IsSequence(input) && (elements == nullptr || elements->size() != first->size())) {
      return std::nullopt;
    }
  }
  const std::list<Node>& body = map.subgraphs[0]->nodes();
  const bool is_flat = std::all_of(body.begin(), body.end(),
                                   [](const Node& node) { return node.subgraphs.empty(); });
  const int64_t nodes = std::ssize(*first) * (std::ssize(body) + map.input_count());
  if (!is_flat || unrolled_nodes_ + nodes > limits::kUnrolledNodes) return std::nullopt;
  return std::ssize(*first);
}

std::vector<Node*> ContainerResolver::UnrollMap(Node& map, int64_t length) {
  Graph& body = *map.subgraphs[0];
  Expansion steps(model_, map, Expansion::kInferLater);
  std::vector<std::vector<Value*>> results(map.outputs().size());
  for (int64_t trip = 0; trip < length; ++trip) {
    std::unordered_map<Value*, Value*> copies;
    for (int index = 0; index < map.input_count(); ++index) {
      Value* input = map.input(index);
      copies[body.inputs[index]] = IsSequence(input) ? Cut(steps, known_[input][trip]) : input;
    }
    CopyBody(steps, body, trip, copies);
    for (size_t index = 0; index < results.size(); ++index) {
      Value* result = body.outputs()[index];
      results[index].push_back(copies.try_emplace(result, result).first->second);
    }
  }
  for (Node& original : body.nodes()) original.provenance.layers.clear();
  for (int index = 0; index < std::ssize(results); ++index) {
    steps.SetOutput(index, steps.Main(steps.Add("SequenceConstruct", results[index])));
  }
  std::vector<Node*> added = steps.Finish();
  unrolled_nodes_ += std::ssize(added);
  return added;
}

}  // namespace lamina
