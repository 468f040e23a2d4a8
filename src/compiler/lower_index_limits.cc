#include "compiler/lower_index_limits.h"

#include <algorithm>
#include <unordered_map>

#include "ops/forms/blocks.h"

namespace lamina {
namespace {

// Carries each table's length back from its indices, through operators that only move values.
class IndexLimitFinder {
 public:
  void Visit(const Graph& graph) {
    for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
      for (const auto& subgraph : node->subgraphs) Visit(*subgraph);
      if (node->op == "Gather" || node->op == "GatherElements") NoteTable(*node);
      if (node->op == fused::kBlockGather) {
        Tighten(node->input(0), node->input(fused::kBlockCodes)->shape[0]);
      }
      if (node->op == kCallOp || node->op == kScanOp) {
        const std::vector<Value*>& parameters = node->subgraphs[0]->inputs;
        for (int index = 0; index < std::ssize(parameters); ++index) {
          Tighten(node->input(index), LimitOf(parameters[index]));
        }
      }
      for (int index = 0; index < MovedInputCount(*node); ++index) {
        for (const Value* output : node->outputs()) Tighten(node->input(index), LimitOf(output));
      }
    }
  }

  int64_t LimitOf(const Value* value) const {
    const auto found = limits_.find(value);
    return found != limits_.end() ? found->second : 0;
  }

 private:
  // How many of the first inputs reach the outputs unchanged.
  static int MovedInputCount(const Node& node) {
    if (node.op == "Concat") return node.input_count();
    for (const std::string_view op :
         {"Cast", "Expand", "Gather", "Slice", "Split", "Tile", "Transpose"}) {
      if (node.op == op) return 1;
    }
    return node.def != nullptr && node.def->is_view ? 1 : 0;
  }

  void NoteTable(const Node& node) {
    const Shape& table = node.input(0)->shape;
    if (table.rank() == 0) return;
    Tighten(node.input(1), table[NormalizeAxis(node.attrs.Int("axis", 0), table.rank())]);
  }

  void Tighten(const Value* value, int64_t limit) {
    if (limit <= 0) return;
    int64_t& tightest = limits_.try_emplace(value, limit).first->second;
    tightest = std::min(tightest, limit);
  }

  std::unordered_map<const Value*, int64_t> limits_;
};

}  // namespace

std::vector<int64_t> InputIndexLimits(const Graph& graph) {
  IndexLimitFinder finder;
  finder.Visit(graph);
  std::vector<int64_t> limits;
  limits.reserve(graph.inputs.size());
  for (const Value* input : graph.inputs) {
    limits.push_back(IsInteger(input->dtype) ? finder.LimitOf(input) : 0);
  }
  return limits;
}

}  // namespace lamina
