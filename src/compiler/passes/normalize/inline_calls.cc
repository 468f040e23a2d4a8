#include "compiler/passes/passes.h"
#include "compiler/rewrite.h"

namespace lamina {
namespace {

bool InlineCallsIn(Model& model, Graph& graph) {
  bool changed = false;
  graph.ForEachNode([&](Node& node) {
    for (const auto& subgraph : node.subgraphs) changed |= InlineCallsIn(model, *subgraph);
    if (node.op != kCallOp) return;
    SpliceSubgraph(node, *node.subgraphs[0]);
    model.Drop(&node, "folded");
    changed = true;
  });
  return changed;
}

}  // namespace

bool InlineCalls(Model& model) { return InlineCallsIn(model, model.main); }

}  // namespace lamina
