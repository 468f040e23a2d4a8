#include <unordered_map>

#include "compiler/keys.h"
#include "compiler/passes/normalize/shape_values.h"
#include "compiler/passes/passes.h"

namespace lamina {
namespace {

// Exporters write a Constant node for every use of a scalar or a list of axes.
constexpr int64_t kLargestSharedConstantBytes = 128;

// Equal for nodes that compute the same thing.
std::string ComputationKey(const Node& node) {
  std::string key = fmt::format("{} {} {}", node.op, node.opset, node.outputs().size());
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->is_constant() &&
        input->constant.size_bytes() <= kLargestSharedConstantBytes) {
      key += TensorKey(input->constant);
    } else {
      key += fmt::format(" {}", static_cast<const void*>(input));
    }
  }
  return key + AttributesKey(node.attrs);
}

}  // namespace

void MergeDuplicates(Model& model) {
  model.ForEachGraph([&](Graph& graph) {
    ShapeValues shape_values;
    std::unordered_map<std::string, Node*> first_by_key;
    graph.ForEachNode([&](Node& node) {
      if (node.def == nullptr || !node.def->pure) return;
      // Each layer asks its own input for the same sizes, and builds its positions from them.
      shape_values.Propagate(node);
      const std::optional<std::string> sizes = shape_values.ContentsKey(*node.output());
      Node* first =
          first_by_key.emplace(sizes ? *sizes : ComputationKey(node), &node).first->second;
      if (first == &node) return;
      for (size_t index = 0; index < node.outputs().size(); ++index) {
        node.outputs()[index]->ReplaceAllUsesWith(first->outputs()[index]);
      }
      if (first->provenance.layers.empty()) {
        model.Absorb(first, &node);
      } else {
        model.Drop(&node, "same as " + first->provenance.name);
      }
    });
  });
  RemoveDeadNodes(model, "folded");
}

}  // namespace lamina
