#include "fit/error/stages.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/stop_signal.h"
#include "compiler/passes/passes.h"

namespace lamina::fit {
namespace {

std::vector<Value*> VaryingOperands(const Node& node) {
  std::vector<Value*> operands = CapturedValues(node);
  operands.insert(operands.end(), node.inputs().begin(), node.inputs().end());
  std::erase_if(operands,
                [](const Value* value) { return value == nullptr || value->is_constant(); });
  return operands;
}

// Nodes whose results are made again where they are needed: those that widen weights or bytes.
std::unordered_set<const Node*> RepeatedNodes(const Graph& graph) {
  std::unordered_set<const Node*> repeated;
  std::unordered_set<const Node*> fixed;
  const auto is_fixed = [&](const Value* value) { return fixed.contains(value->producer()); };
  for (const Node& node : graph.nodes()) {
    const std::vector<Value*> operands = VaryingOperands(node);
    if (std::all_of(operands.begin(), operands.end(), is_fixed)) fixed.insert(&node);
    if (fixed.contains(&node) || node.op == "DequantizeLinear") repeated.insert(&node);
  }
  return repeated;
}

std::unique_ptr<Model> CutOut(const Model& whole, const Tensors& known, const Names& wanted) {
  std::unique_ptr<Model> model = whole.Clone();
  Graph& graph = model->main;
  std::vector<Value*> inputs = graph.inputs;
  graph.sink().SetInputs({});
  model->output_names.clear();
  model->inputs_with_defaults.clear();
  model->port_roles.clear();
  graph.ForEachNode([&](Node& node) {
    std::vector<Value*> outputs = node.outputs();
    for (Value*& output : outputs) {
      if (known.contains(output->name)) {
        inputs.push_back(output);
        output = model->NewValue(output->name + ":known", output->dtype, output->shape);
      } else if (wanted.contains(output->name)) {
        graph.sink().SetInput(graph.sink().input_count(), output);
        model->output_names.push_back(output->name);
      }
    }
    node.SetOutputs(outputs);
  });
  RemoveDeadNodes(*model, "dead");
  std::erase_if(inputs, [](const Value* input) { return input->uses().empty(); });
  graph.inputs = inputs;
  return model;
}

}  // namespace

std::vector<Stage> CutIntoStages(const RewrittenModel& rewritten, const Names& results) {
  const Graph& graph = rewritten.model->main;
  const std::unordered_set<const Node*> repeated = RepeatedNodes(graph);
  std::vector<Stage> stages(1);
  std::unordered_map<const Node*, size_t> stage_of;
  int next_layer = 0;
  for (const Node& node : graph.nodes()) {
    const auto is_here = [&] {
      return next_layer < std::ssize(rewritten.anchors) && rewritten.anchors[next_layer] == &node;
    };
    if (is_here()) stages.emplace_back();
    while (is_here()) stages.back().layers.push_back(next_layer++);
    stage_of[&node] = stages.size() - 1;
  }

  // From the end, so that a repeated node knows the last stage that repeats it.
  std::unordered_map<const Value*, size_t> last_reader;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    size_t stage = stage_of.at(&*node);
    for (const Value* output : node->outputs()) {
      if (results.contains(output->name)) last_reader[output] = stages.size();
      if (repeated.contains(&*node)) stage = std::max(stage, last_reader[output]);
    }
    for (const Value* operand : VaryingOperands(*node)) {
      last_reader[operand] = std::max(last_reader[operand], stage);
    }
  }
  for (const auto& [value, last] : last_reader) {
    const Node* producer = value->producer();
    if (repeated.contains(producer) && !results.contains(value->name)) continue;
    for (size_t stage = producer != nullptr ? stage_of.at(producer) : 0; stage < last; ++stage) {
      stages[stage].alive_after.insert(value->name);
    }
  }
  return stages;
}

Piece::Piece(const Model& model, const Batch& known, const Names& wanted, Host& host)
    : host_(host), wanted_(wanted) {
  std::unique_ptr<Model> part = CutOut(model, known.front(), wanted);
  if (!part->output_names.empty()) program_ = host.Build(std::move(part), {.threads = 1});
}

void Piece::Run(const Batch& batch, FunctionRef<void(size_t sample, Tensors computed)> take) const {
  if (!program_) return;
  PollStop();
  std::vector<std::optional<Module>> modules(host_.pool().threads());
  host_.pool().ParallelFor(std::ssize(batch), [&](int64_t sample, int worker) {
    if (!modules[worker]) modules[worker].emplace(*program_, ModuleOptions{.threads = 1});
    Module& module = *modules[worker];
    SetInputs(module, batch[sample]);
    module.Run();
    Tensors computed;
    int index = 0;
    for (const PortInfo& output : program_->outputs()) {
      computed[output.name] = module.GetOutput(index++);
    }
    take(sample, std::move(computed));
  });
}

void Piece::Advance(Batch& batch) const {
  const auto drop_unwanted = [this](Tensors& tensors) {
    std::erase_if(tensors, [this](const auto& entry) { return !wanted_.contains(entry.first); });
  };
  Run(batch, [&](size_t sample, Tensors computed) {
    batch[sample].merge(computed);
    drop_unwanted(batch[sample]);
  });
  std::for_each(batch.begin(), batch.end(), drop_unwanted);
}

}  // namespace lamina::fit
