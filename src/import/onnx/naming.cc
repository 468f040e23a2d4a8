#include "import/onnx/naming.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace lamina::onnx {
namespace {

std::string OpTypeOf(const Node& node) {
  if (node.op == kCallOp) return node.subgraphs[0]->name;
  return node.op.substr(node.op.rfind('.') + 1);
}

std::string DerivedId(const Node& node) {
  return OpTypeOf(node) + ":" + (node.outputs().empty() ? "" : node.output()->name);
}

class Namer {
 public:
  explicit Namer(Model& model) : model_(model) {
    model.ForEachNode([this](Node& node) { ++name_counts_[node.provenance.name]; });
    model.ForEachNode([this](Node& node) {
      if (HasOwnName(node)) {
        taken_ids_.emplace(node.provenance.name, 1);
      } else {
        ++derived_counts_[DerivedId(node)];
      }
    });
  }

  void NameGraph(Graph& graph, const std::string& path) {
    for (Node& node : graph.nodes()) NameNode(node, path);
    // A graph's tensors are named before its subgraphs', so that the outer ones keep their names.
    for (Value* input : graph.inputs) NameValue(*input, path);
    for (Node& node : graph.nodes()) {
      for (Value* output : node.outputs()) NameValue(*output, path);
    }
    for (Node& node : graph.nodes()) {
      for (const auto& subgraph : node.subgraphs) {
        const std::string& id = node.provenance.name;
        subgraph->name = node.op == kCallOp ? id : id + "/" + subgraph->name;
        NameGraph(*subgraph, subgraph->name + "/");
      }
    }
  }

 private:
  bool HasOwnName(const Node& node) const {
    return !node.provenance.name.empty() && name_counts_.at(node.provenance.name) == 1;
  }

  // `name` itself the first time, then "name#2" and so on.
  static std::string Claim(std::unordered_map<std::string, int>& taken, const std::string& name) {
    std::string claimed = name;
    while (!taken.emplace(claimed, 1).second) claimed = fmt::format("{}#{}", name, ++taken[name]);
    return claimed;
  }

  void NameNode(Node& node, const std::string& path) {
    std::string& id = node.provenance.name;
    if (!HasOwnName(node)) {
      const std::string derived = DerivedId(node);
      id = Claim(taken_ids_, derived_counts_[derived] > 1 ? path + derived : derived);
    }
    node.provenance.layers = {id};
    model_.layers.push_back({id, OpTypeOf(node), std::move(node.scope)});
    for (size_t index = 0; index < node.outputs().size(); ++index) {
      Value& output = *node.outputs()[index];
      if (output.name.empty()) output.name = fmt::format("{}:{}", id, index);
    }
  }

  void NameValue(Value& value, const std::string& path) {
    value.name =
        Claim(taken_values_, taken_values_.contains(value.name) ? path + value.name : value.name);
  }

  Model& model_;
  std::unordered_map<std::string, int> name_counts_;
  std::unordered_map<std::string, int> derived_counts_;
  std::unordered_map<std::string, int> taken_ids_;
  std::unordered_map<std::string, int> taken_values_;
};

}  // namespace

std::string PathOfScopes(std::string_view list) {
  // The names are quoted, so every second piece is one. Each module's holds those around it.
  std::string_view module;
  std::string_view operation;
  for (bool quoted = false; !list.empty(); quoted = !quoted) {
    const std::string_view piece = list.substr(0, list.find('\''));
    list.remove_prefix(std::min(piece.size() + 1, list.size()));
    if (quoted) module = std::exchange(operation, piece);
  }
  if (operation.empty()) return "";
  std::string path = module.empty() ? "" : "/" + std::string(module);
  for (size_t at = 0; at + 1 < path.size(); ++at) {
    const bool precedes_index = path[at + 1] >= '0' && path[at + 1] <= '9';
    if (path[at] == '.' && !precedes_index) path[at] = '/';
  }
  return fmt::format("{}/{}", path, operation);
}

void AssignIds(Model& model) { Namer(model).NameGraph(model.main, ""); }

Value* AddBefore(Model& model, Node& node, std::string name, std::string_view op,
                 std::vector<Value*> inputs, Attributes attributes) {
  if (inputs.back() == nullptr) inputs.pop_back();
  Value* output = model.NewValue(name);
  node.graph().Insert(&node, op, inputs, {output}, std::move(attributes))->provenance =
      PartOf(node, std::move(name));
  return output;
}

}  // namespace lamina::onnx
