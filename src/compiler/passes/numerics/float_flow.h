#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "ops/activation.h"

namespace lamina {

// A model's arithmetic as one flat list of steps, each named as in ONNX, so that an analysis has
// one set of rules for every stage of compiling. Fused operators are taken apart again, and values
// enter and leave subgraphs through Identity steps.
class FloatFlow {
 public:
  static constexpr int kNoSlot = -1;  // An omitted operand.

  // A tensor, or a result inside a fused operator.
  struct Slot {
    Constant constant;
    bool is_real = true;         // Not integers or truths.
    std::vector<int> producers;  // More than one only at the edge of a subgraph.
  };

  struct Step {
    std::string_view op;
    const Node* node = nullptr;
    std::vector<int> inputs;
    std::vector<int> outputs;

    int input(size_t index) const { return index < inputs.size() ? inputs[index] : kNoSlot; }
    // `names` begins and ends with a space, and has one between names.
    bool IsAmong(std::string_view names) const;
    // A convolution or a product, whose inputs begin with the data, the weights and the bias.
    bool is_weighted_sum() const;
    bool squares() const;  // Or sums squares.
    // Its results are some of its inputs' numbers, unchanged.
    bool only_moves() const;
  };

  // It refers to the model's nodes, which must not change while it is used.
  explicit FloatFlow(Model& model);

  // But for the way back in a loop, producers come before their users.
  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<Slot>& slots() const { return slots_; }
  int SlotOf(const Value& value) const;  // kNoSlot for one that was made later.

  // Undefined unless the slot holds a constant of floats.
  const Constant& ConstantIn(int slot) const;
  // The same, if it has one element.
  std::optional<double> ScalarIn(int slot) const;

 private:
  int AddSlot(Slot slot);
  int AddValue(const Value* value);
  int AddScalar(float number);
  void AddStep(Step step);
  void AddGraph(const Graph& graph);
  void AddNode(const Node& node);
  void AddActivatedStep(Step step);  // With the activation that its node may have.
  void AddChain(const Node& node);
  void AddActivation(const Node& node, const Activation& activation, int input, int output);
  void AddControlFlow(const Node& node);

  std::vector<Step> steps_;
  std::vector<Slot> slots_;
  std::unordered_map<const Value*, int> slot_of_;
};

}  // namespace lamina
