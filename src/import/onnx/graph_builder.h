#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>

#include "graph/graph.h"
#include "import/onnx/proto.h"
#include "import/onnx/tensor_reader.h"
#include "kernels/registry.h"

namespace lamina::onnx {

// The nodes that Lamina cannot run, each with the reason.
using UnsupportedNodes = std::unordered_map<const Node*, std::string>;

// Turns parsed messages into the graph IR, one node for each of the model's, Constant included.
// Each call of a model-local function gets its own copy of the body, since attributes can differ.
class GraphBuilder {
 public:
  GraphBuilder(const ModelProto& proto, TensorReader& tensors, const Registry& registry,
               Model& model);

  UnsupportedNodes Build();
  const NibbleWeights& nibble_weights() const { return nibble_weights_; }

 private:
  struct Scope;

  void DeclareModelInputs(Scope& scope);
  void BuildBody(const GraphProto& proto, Graph& graph, Scope& scope);
  void BuildNode(const NodeProto& proto, Graph& graph, Scope& scope);
  void BuildOperator(const NodeProto& proto, Node& node, Scope& scope);
  void BuildSubgraph(const NodeProto& proto, std::string_view attribute, std::string_view role,
                     Node& node, Scope& scope);
  void BuildCall(const NodeProto& proto, const FunctionProto& function, Node& node, Scope& scope);
  AttributeValue ReadAttribute(const AttributeProto& attribute);
  Value* Define(std::string_view name, Scope& scope);
  Value* Resolve(std::string_view name, Scope& scope);

  const ModelProto& proto_;
  TensorReader& tensors_;
  const Registry& registry_;
  Model& model_;
  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;
  std::map<FunctionKey, const FunctionProto*> functions_;
  UnsupportedNodes unsupported_;
  NibbleWeights nibble_weights_;
  int64_t node_count_ = 0;
  int64_t function_node_count_ = 0;
};

}  // namespace lamina::onnx
