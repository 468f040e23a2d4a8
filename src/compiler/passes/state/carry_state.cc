#include "compiler/passes/state/carry_state.h"

#include <algorithm>
#include <unordered_set>

#include "base/tensor/ports.h"

namespace lamina {
namespace {

using ValueSet = std::unordered_set<const Value*>;

// Adds to `borrowers` the graph's values that may lie in the memory of one that is already there.
void FindBorrowers(const Graph& graph, ValueSet& borrowers) {
  const auto borrows = [&](const Value* value) { return borrowers.contains(value); };
  for (const Node& node : graph.nodes()) {
    if (node.def != nullptr) {
      if (node.def->is_view && borrows(node.input(0))) borrowers.insert(node.output());
      continue;
    }
    const bool is_given_one = std::any_of(node.inputs().begin(), node.inputs().end(), borrows);
    for (const auto& body : node.subgraphs) {
      if (is_given_one) borrowers.insert(body->inputs.begin(), body->inputs.end());
      FindBorrowers(*body, borrowers);
      const std::vector<Value*>& results = body->outputs();
      // A loop may pass a value from one position to another, or on without a trip.
      const bool loops = node.op == kLoopOp || node.op == kScanOp;
      const bool any = is_given_one || std::any_of(results.begin(), results.end(), borrows);
      for (size_t index = 0; index < node.outputs().size(); ++index) {
        if (loops ? any : borrows(results[index])) borrowers.insert(node.outputs()[index]);
      }
    }
  }
}

// Stores run one after another, so a result that lies in a state needs memory of its own first.
void CopyResultsThatLieIn(Model& model, ValueSet borrowers) {
  FindBorrowers(model.main, borrowers);
  for (int index = 0; index < std::ssize(model.main.outputs()); ++index) {
    Value* result = model.main.outputs()[index];
    if (!borrowers.contains(result)) continue;
    const std::string name = model.output_names[index] + ":kept";
    Value* copy = model.NewValue(name, result->dtype, result->shape);
    // Unlike Identity, Expand is never a view.
    Value* no_axes = model.NewConstant(name + ":axes", Tensor::Zeros(DType::kInt64, {0}));
    model.main.Insert(nullptr, "Expand", {result, no_axes}, {copy})->provenance = {
        .name = name, .cause = "it lies in a state that is about to change"};
    model.main.sink().SetInput(index, copy);
  }
}

void AppendStore(Model& model, const State& state) {
  const Value& input = *model.main.inputs[state.input];
  const std::string name = input.name + ":store";
  Value* stored = model.NewValue(name, input.dtype, input.shape);
  Node* store =
      model.main.Insert(nullptr, "Identity", {model.main.outputs()[state.output]}, {stored});
  store->provenance = {.name = name, .cause = fmt::format("update of the state {}", input.name)};
  model.main.sink().SetInput(state.output, stored);
}

}  // namespace

std::vector<PortInfo> DescribeInputs(const Model& model) {
  std::vector<PortInfo> inputs;
  for (const Value* input : model.main.inputs) {
    inputs.push_back(DescribePort(input->name, input->dtype, input->shape, model.symbols));
  }
  return inputs;
}

std::vector<State> FindStates(const Model& model, const std::vector<PortInfo>& declared,
                              const BuildOptions& asked) {
  std::multimap<std::string, std::string> named = asked.carry;
  for (const Value* input : model.main.inputs) {
    if (model.RoleOf(input->name) != PortRole::kState) continue;
    named.emplace(PortName(input->name, PortRole::kState), input->name);
  }
  if (named.empty() && !asked.carry_auto) return {};
  std::vector<PortInfo> inputs = DescribeInputs(model);
  for (PortInfo& input : inputs) {
    const auto same = std::find_if(declared.begin(), declared.end(),
                                   [&](const PortInfo& port) { return port.name == input.name; });
    if (same != declared.end()) input = *same;
  }
  std::vector<PortInfo> outputs;
  for (const Value* output : model.main.outputs()) {
    outputs.push_back(DescribePort(model.output_names[outputs.size()], output->dtype, output->shape,
                                   model.symbols));
  }
  std::vector<State> states = PairPorts(outputs, inputs, named, asked.carry_auto);
  for (State& state : states) {
    if (model.RoleOf(inputs[state.input].name) == PortRole::kState) state.is_automatic = true;
  }
  return states;
}

void PlanStates(Model& model, std::vector<State>& states) {
  ValueSet overwritten;
  std::vector<bool> is_stored(model.main.outputs().size());
  for (State& state : states) {
    const Value* input = model.main.inputs[state.input];
    state.is_planned = !is_stored[state.output] && input->shape.is_static() &&
                       MayBeEqual(model.main.outputs()[state.output]->shape, input->shape);
    if (!state.is_planned) continue;
    is_stored[state.output] = true;
    overwritten.insert(input);
  }
  if (overwritten.empty()) return;
  CopyResultsThatLieIn(model, std::move(overwritten));
  for (const State& state : states) {
    if (state.is_planned) AppendStore(model, state);
  }
}

}  // namespace lamina
