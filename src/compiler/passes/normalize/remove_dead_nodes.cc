#include <algorithm>

#include "compiler/passes/passes.h"

namespace lamina {
namespace {

void RemoveDeadIn(Model& model, Graph& graph, std::string_view reason) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) nodes.push_back(&node);
  std::reverse(nodes.begin(), nodes.end());
  for (Node* node : nodes) {
    const bool dead = std::all_of(node->outputs().begin(), node->outputs().end(),
                                  [](const Value* output) { return output->uses().empty(); });
    if (dead) {
      model.Drop(node, reason);
      continue;
    }
    for (const auto& subgraph : node->subgraphs) RemoveDeadIn(model, *subgraph, reason);
  }
}

}  // namespace

void RemoveDeadNodes(Model& model, std::string_view reason) {
  RemoveDeadIn(model, model.main, reason);
}

}  // namespace lamina
