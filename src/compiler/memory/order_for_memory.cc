#include <algorithm>
#include <unordered_map>

#include "compiler/cost/cost_model.h"
#include "compiler/memory/order_search.h"
#include "compiler/memory/plan_memory.h"

namespace lamina {
namespace {

// Judged by the variant that a generic target would choose. The order comes before that choice,
// and must be the same for every target.
InputSet InputsOverwritable(const Node& node, const CostModel& generic) {
  return generic.Candidates(NodeOperands(node).operation()).front().choice.variant->in_place_inputs;
}

class OrderProblemBuilder {
 public:
  explicit OrderProblemBuilder(const CostModel& generic) : generic_(generic) {}

  void Add(const Node& node) {
    OrderProblem::Task task;
    for (int index = 0; index < node.input_count(); ++index) {
      const auto source = sources_.find(node.input(index));
      if (source == sources_.end()) continue;
      task.after.push_back(source->second.task);
      if (source->second.storage >= 0) task.reads.push_back(source->second.storage);
    }
    std::sort(task.reads.begin(), task.reads.end());
    task.reads.erase(std::unique(task.reads.begin(), task.reads.end()), task.reads.end());
    FindReuses(node, task);
    for (const Value* output : node.outputs()) {
      Source source{.task = static_cast<int32_t>(problem_.tasks.size())};
      if (node.def->is_view && output == node.output()) {
        source.storage = StorageOf(node.input(0));
      } else {
        source.storage = static_cast<int32_t>(problem_.storage_bytes.size());
        problem_.storage_bytes.push_back(ByteSize(output->dtype, output->shape));
        task.writes.push_back(source.storage);
      }
      // The model's outputs lie outside the arena.
      if (output->is_graph_output() && source.storage >= 0)
        problem_.storage_bytes[source.storage] = 0;
      sources_[output] = source;
    }
    problem_.tasks.push_back(std::move(task));
  }

  const OrderProblem& problem() const { return problem_; }

 private:
  struct Source {
    int32_t task = 0;
    int32_t storage = -1;
  };

  int32_t StorageOf(const Value* value) const {
    const auto source = sources_.find(value);
    return source == sources_.end() ? -1 : source->second.storage;
  }

  void FindReuses(const Node& node, OrderProblem::Task& task) const {
    std::optional<InputSet> overwritable;
    for (int index = 0; index < node.input_count(); ++index) {
      const Value* input = node.input(index);
      if (StorageOf(input) < 0 || input->shape != node.output()->shape ||
          input->dtype != node.output()->dtype) {
        continue;
      }
      if (!overwritable) overwritable = InputsOverwritable(node, generic_);
      if (overwritable->Has(index)) task.reuses.push_back(StorageOf(input));
    }
  }

  const CostModel& generic_;
  OrderProblem problem_;
  std::unordered_map<const Value*, Source> sources_;
};

}  // namespace

void OrderForMemory(Model& model, std::shared_ptr<const Registry> registry) {
  const CompileOptions options{.registry = std::move(registry), .processor = {Target::kGeneric}};
  const CostModel generic(options);
  OrderProblemBuilder builder(generic);
  std::vector<Node*> nodes;
  for (Node& node : model.main.nodes()) {
    builder.Add(node);
    nodes.push_back(&node);
  }
  for (const int32_t task : SearchOrder(builder.problem()))
    model.main.MoveBefore(nodes[task], nullptr);
}

}  // namespace lamina
