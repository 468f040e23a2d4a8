#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"
#include "ops/elementwise_program.h"
#include "ops/fused.h"

namespace lamina {
namespace {

// Appends a node's steps to `merged`, given the slot that each of its inputs has there.
void AppendSteps(const Node& node, std::vector<int> slots, int input_count,
                 ElementwiseProgram& merged) {
  const ElementwiseProgram program = ElementwiseProgram::Read(node.attrs, node.input_count());
  for (ElementwiseStep step : program.steps()) {
    step.a = slots[step.a];
    step.b = slots[step.b];
    slots.push_back(input_count + static_cast<int>(merged.steps().size()));
    merged.Append(step);
  }
}

int StepCount(const Node& node) {
  return static_cast<int>(ElementwiseProgram::Read(node.attrs, node.input_count()).steps().size());
}

bool MergeProducer(Model& model, Node& consumer, Value* link) {
  Node* producer = ExclusiveProducerIf(link, fused::kElementwise, consumer);
  // A result that is broadcast would be computed again for every element that it meets.
  if (producer == nullptr || link->shape != consumer.output()->shape) return false;

  std::vector<Value*> inputs;
  for (const Node* node : {producer, &consumer}) {
    for (Value* input : node->inputs()) {
      if (input != link && std::find(inputs.begin(), inputs.end(), input) == inputs.end())
        inputs.push_back(input);
    }
  }
  const auto count = static_cast<int>(inputs.size());
  if (count > ElementwiseProgram::kMaxInputs ||
      StepCount(*producer) + StepCount(consumer) > ElementwiseProgram::kMaxSteps) {
    return false;
  }

  ElementwiseProgram merged;
  for (const Node* node : {producer, &consumer}) {
    const int link_slot = count + static_cast<int>(merged.steps().size()) - 1;
    std::vector<int> slots;
    for (const Value* input : node->inputs()) {
      const auto position = std::find(inputs.begin(), inputs.end(), input) - inputs.begin();
      slots.push_back(input == link ? link_slot : static_cast<int>(position));
    }
    AppendSteps(*node, slots, count, merged);
  }
  Attributes attributes;
  merged.Write(attributes);
  const Node& main = producer->provenance.layers.empty() ? consumer : *producer;
  FuseGroup(model, {producer, &consumer}, consumer, main, fused::kElementwise, inputs, attributes);
  return true;
}

}  // namespace

void FuseElementwiseChains(Model& model) {
  model.ForEachNode([&](Node& node) {
    if (node.op != fused::kElementwise) return;
    for (int index = 0; index < node.input_count();) {
      // A merge renumbers the inputs, and may leave this node the only user of another of them.
      index = MergeProducer(model, node, node.input(index)) ? 0 : index + 1;
    }
  });
}

}  // namespace lamina
