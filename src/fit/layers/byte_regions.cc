#include "fit/layers/byte_regions.h"

#include <algorithm>

#include "compiler/rewrite.h"

namespace lamina::fit {
namespace {

bool IsFloatActivation(const Value* value) {
  return value != nullptr && !value->is_constant() && value->dtype == DType::kFloat32;
}

// Rounding before it gives the same result as rounding after it.
bool OnlyMovesValues(const Node& node) {
  if (node.def == nullptr || node.outputs().size() != 1 || !IsFloatActivation(node.input(0))) {
    return false;
  }
  if (node.op == "Resize") return node.attrs.String("mode", "nearest") == "nearest";
  if (node.op == "Pad") return node.input(2) == nullptr || ScalarOf(node.input(2)) == 0;
  return node.def->is_view || node.op == "MaxPool" || node.op == "Transpose" ||
         node.op == "Slice" || node.op == "Concat" || node.op == "DepthToSpace";
}

std::vector<Value*> DataInputs(const Node& node) {
  const bool reads_all = node.op == "Concat" || node.def->pointwise;
  std::vector<Value*> inputs = reads_all ? node.inputs() : std::vector{node.input(0)};
  std::erase_if(inputs, [](const Value* input) { return !IsFloatActivation(input); });
  return inputs;
}

class RegionFinder {
 public:
  RegionFinder(Model& model, const Layers& layers, const Choice& choice) : nodes_(AllNodes(model)) {
    nodes_.resize(model.main.nodes().size());
    for (size_t index = 0; index < layers.size(); ++index) {
      const WeightedLayer& layer = layers[index];
      if (choice.forms[index] != Form::kInt8) continue;
      layers_.insert(nodes_[layer.node]);
      results_.insert(nodes_[std::max(layer.node, layer.bias_node)]->output());
    }
    if (choice.between == Between::kBytes) FollowResults();
  }

  ByteRegions Find() {
    for (auto place = nodes_.rbegin(); place != nodes_.rend(); ++place) {
      if (ReadsBytes(**place)) regions_.readers.insert(*place);
    }
    for (const Node* node : nodes_) {
      if (!regions_.readers.contains(node)) continue;
      for (const Value* input : DataInputs(*node)) {
        if (!IsInsideKernel(*input)) coded_.insert(input);
      }
    }
    for (const Value* value : coded_) {
      regions_.range_sources[value->name] = RangeSource(*value).name;
      // A kernel writes bytes only if nobody needs its floats.
      if (!results_.contains(value) || steps_.empty()) continue;
      for (const Use& use : value->uses()) {
        if (!use.node->is_sink()) regions_.readers.insert(use.node);
      }
    }
    return std::move(regions_);
  }

 private:
  // Finds the steps that have an integer kernel, and read only what int8 layers lead to.
  void FollowResults() {
    for (const Node* node : nodes_) {
      if (node->def == nullptr || node->outputs().size() != 1 || layers_.contains(node) ||
          !IsFloatActivation(node->output()) || results_.contains(node->output())) {
        continue;
      }
      const std::vector<Value*> inputs = DataInputs(*node);
      const auto is_result = [this](const Value* input) { return results_.contains(input); };
      if (inputs.empty() || !std::all_of(inputs.begin(), inputs.end(), is_result)) continue;
      const Value* argument = SoleArgument(*node, inputs);
      const bool combines = (node->op == "Add" || node->op == "Mul") && inputs.size() == 2;
      const bool averages = node->op.ends_with("AveragePool") || node->op == "ReduceMean";
      if (argument == nullptr && !combines && !averages && !OnlyMovesValues(*node)) continue;
      if (argument != nullptr) arguments_[node->output()] = argument;
      steps_.insert(node);
      results_.insert(node->output());
    }
  }

  // The one tensor of which the node is an elementwise function, so that a table can hold it.
  const Value* SoleArgument(const Node& node, const std::vector<Value*>& inputs) const {
    const auto is_scalar_or_data = [](const Value* input) {
      return input == nullptr || IsFloatActivation(input) || ScalarOf(input).has_value();
    };
    if (!node.def->pointwise ||
        !std::all_of(node.inputs().begin(), node.inputs().end(), is_scalar_or_data)) {
      return nullptr;
    }
    const auto argument_of = [this](const Value* value) {
      return arguments_.contains(value) ? arguments_.at(value) : value;
    };
    const Value* argument = argument_of(inputs[0]);
    const auto agrees = [&](const Value* input) { return argument_of(input) == argument; };
    return std::all_of(inputs.begin(), inputs.end(), agrees) ? argument : nullptr;
  }

  bool ReadsBytes(const Node& node) const {
    if (layers_.contains(&node)) return true;
    if (!steps_.contains(&node) && !OnlyMovesValues(node)) return false;
    const std::vector<Use>& uses = node.output()->uses();
    const auto is_reader = [this](const Use& use) { return regions_.readers.contains(use.node); };
    return steps_.contains(&node) ? std::any_of(uses.begin(), uses.end(), is_reader)
                                  : std::all_of(uses.begin(), uses.end(), is_reader);
  }

  // Before a clip that its producer applies, or between the steps of one table.
  bool IsInsideKernel(const Value& value) const {
    const auto is_function = [this](const Use& use) {
      return steps_.contains(use.node) && arguments_.contains(use.node->output());
    };
    if (!std::all_of(value.uses().begin(), value.uses().end(), is_function)) return false;
    const Node* user = value.sole_user();
    return arguments_.contains(&value) ||
           (user != nullptr && (user->op == "Relu" || user->op == "Clip"));
  }

  bool MovesBytes(const Node* node) const {
    return node != nullptr && regions_.readers.contains(node) && OnlyMovesValues(*node) &&
           coded_.contains(node->output());
  }

  const Value& RangeSource(const Value& value) const {
    const Value* source = &value;
    while (MovesBytes(source->producer()) && source->producer()->op != "Concat" &&
           source->producer()->input(0)->sole_user() == nullptr) {
      source = source->producer()->input(0);
    }
    while (MovesBytes(source->sole_user())) source = source->sole_user()->output();
    return *source;
  }

  std::vector<Node*> nodes_;
  std::set<const Node*> layers_;
  std::set<const Node*> steps_;
  std::set<const Value*> results_;  // Of those two.
  std::map<const Value*, const Value*> arguments_;
  std::set<const Value*> coded_;
  ByteRegions regions_;
};

}  // namespace

ByteRegions FindByteRegions(Model& model, const Layers& layers, const Choice& choice) {
  return RegionFinder(model, layers, choice).Find();
}

}  // namespace lamina::fit
