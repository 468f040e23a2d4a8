#include <unordered_map>

#include "graph/graph.h"

namespace lamina {
namespace {

class Cloner {
 public:
  explicit Cloner(Model& model) : model_(model) {}

  void CopyGraph(const Graph& from, Graph& to) {
    to.name = from.name;
    to.inputs = CopiesOf(from.inputs);
    for (const Node& node : from.nodes()) {
      Node& copy = *to.Insert(nullptr, node.op, CopiesOf(node.inputs()), CopiesOf(node.outputs()));
      static_cast<NodeFacts&>(copy) = node;
      for (const auto& subgraph : node.subgraphs) {
        CopyGraph(*subgraph, *copy.subgraphs.emplace_back(std::make_unique<Graph>()));
      }
    }
    to.sink().SetInputs(CopiesOf(from.outputs()));
  }

 private:
  std::vector<Value*> CopiesOf(const std::vector<Value*>& values) {
    std::vector<Value*> copies;
    copies.reserve(values.size());
    for (const Value* value : values) copies.push_back(value != nullptr ? CopyOf(*value) : nullptr);
    return copies;
  }

  Value* CopyOf(const Value& value) {
    Value*& copy = copies_[&value];
    if (copy == nullptr) {
      copy = model_.NewValue("");
      static_cast<ValueFacts&>(*copy) = value;
    }
    return copy;
  }

  Model& model_;
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace

std::unique_ptr<Model> Model::Clone() const {
  auto copy = std::make_unique<Model>();
  static_cast<ModelFacts&>(*copy) = *this;
  copy->new_constant_limit_ = new_constant_limit_;
  copy->new_constant_bytes_ = new_constant_bytes_;
  Cloner(*copy).CopyGraph(main, copy->main);
  return copy;
}

}  // namespace lamina
