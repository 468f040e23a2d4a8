#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/numerics.h"
#include "base/placement.h"
#include "base/provenance.h"
#include "graph/constant.h"
#include "lamina/program.h"
#include "ops/op.h"

namespace lamina {

class Graph;
class Node;
struct Composite;
struct NarrowForm;

// The nodes that hold subgraphs. They have no OpDef, and ONNX's inputs, outputs and attributes.
inline constexpr std::string_view kIfOp = "If";  // Subgraphs: then, else.
inline constexpr std::string_view kLoopOp = "Loop";
inline constexpr std::string_view kScanOp = "Scan";
inline constexpr std::string_view kCallOp = "lamina.Call";  // A model-local function.

struct Use {
  Node* node = nullptr;
  int input = 0;
};

// What holds a value's tensors, until LowerContainers leaves only plain ones.
struct Container {
  enum Kind : uint8_t { kTensor, kSequence, kMap };

  Kind kind = kTensor;
  bool is_optional = false;
  bool is_always_empty = false;  // Its type and shape then say nothing.

  bool is_plain() const { return kind == kTensor && !is_optional; }
  bool operator==(const Container&) const = default;
};

// The Facts of a value, a node and a model are their plain data, which Model::Clone copies whole.
struct ValueFacts {
  std::string name;
  bool in_source = false;  // Whether `name` is a tensor of the user's model.
  DType dtype = DType::kUndefined;
  Shape shape = Shape::UnknownRank();  // As stored.
  Layout layout = Layout::kPlain;
  DeviceKind device = DeviceKind::kCpu;
  std::optional<Quantization> quantization;
  Constant constant;  // Defined for a weight or a folded result, which has no producer.
  Container container;
  bool is_input_default = false;             // A weight that is also one of the model's inputs.
  Tensor default_value;                      // Of such an input, if it is kept as one.
  std::shared_ptr<const NarrowForm> narrow;  // How the constant was stored, if in fewer bits.
};

// A tensor. A subgraph may use the values of the graphs around it directly.
class Value : public ValueFacts {
 public:
  bool is_constant() const { return constant.defined(); }
  Node* producer() const { return producer_; }  // Null for a constant or a graph's input.
  // In no particular order. Being a graph's output counts as a use, by that graph's sink.
  const std::vector<Use>& uses() const { return uses_; }
  Node* sole_user() const { return uses_.size() == 1 ? uses_[0].node : nullptr; }
  bool is_graph_output() const { return sink_uses_ > 0; }

  TensorView view() const;
  void SetConstant(Tensor tensor);  // Along with the type and shape.
  void ReplaceAllUsesWith(Value* replacement);

 private:
  friend class Node;

  Node* producer_ = nullptr;
  std::vector<Use> uses_;
  int sink_uses_ = 0;
};

struct NodeFacts {
  std::string op;  // As OpDef::name. Empty for a sink.
  const OpDef* def = nullptr;
  const Composite* composite = nullptr;  // In place of `def`, until Simplify expands the node.
  int opset = kNewestOpset;
  Attributes attrs;
  Provenance provenance;
  std::string scope;  // As an importer found it, for the node's Layer.
  CallNumerics numerics;
  DeviceKind device = DeviceKind::kCpu;
};

class Node : public NodeFacts {
 public:
  explicit Node(Graph* graph) : graph_(graph) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  std::vector<std::unique_ptr<Graph>> subgraphs;

  Graph& graph() const { return *graph_; }
  bool is_sink() const { return op.empty(); }
  // Makes this another operator, of the newest opset.
  void SetOp(std::string_view name, Attributes attributes = {});

  // An omitted optional input is null. Outputs are never null, even if nothing uses them.
  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  Value* input(int index) const { return index < input_count() ? inputs_[index] : nullptr; }
  Value* output(int index = 0) const { return outputs_[index]; }

  void SetInput(int index, Value* value);  // Grows the list if need be.
  void SetInputs(const std::vector<Value*>& values);
  // The values lose any earlier producer, and the earlier outputs are left with none.
  void SetOutputs(const std::vector<Value*>& values);

 private:
  friend class Graph;

  Graph* graph_;
  std::list<Node>::iterator position_;
  bool removed_ = false;
  std::vector<Value*> inputs_;
  std::vector<size_t> use_positions_;  // Where each input lists this use, so that removal is O(1).
  std::vector<Value*> outputs_;
};

// Nodes in an order in which they can run.
class Graph {
 public:
  Graph() : sink_(this) {}

  std::string name;
  std::vector<Value*> inputs;

  // The sink's inputs are the graph's outputs. It is not among the nodes.
  Node& sink() { return sink_; }
  const std::vector<Value*>& outputs() const { return sink_.inputs(); }

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }

  // Adds a node before `before`; at the end if that is null or the sink.
  Node* Insert(Node* before, std::string_view op, const std::vector<Value*>& node_inputs,
               const std::vector<Value*>& node_outputs, Attributes attributes = {});
  Node* InsertAfter(Node* after, std::string_view op, const std::vector<Value*>& node_inputs,
                    const std::vector<Value*>& node_outputs, Attributes attributes = {});
  // Moves a node, from any graph, to where Insert would put a new one.
  void MoveBefore(Node* node, Node* before);
  // Detaches the node and all inside it. Its layers are the caller's to account for.
  void Remove(Node* node);

  // Visits the nodes that exist now, in order. `visit` may add, move and remove nodes: new ones are
  // not visited, nor are removed ones.
  void ForEachNode(FunctionRef<void(Node&)> visit);

 private:
  std::list<Node> nodes_;
  std::list<Node> removed_;  // Kept, so that pointers to them can still be asked.
  Node sink_;
};

struct ModelFacts {
  std::string name;
  std::vector<std::string> output_names;  // By position; values may be merged or renamed.
  std::vector<std::string> symbols;       // Names of symbolic dimensions, by SymbolIndex.
  std::vector<Layer> layers;
  std::vector<RemovedLayer> removed_layers;
  std::vector<int64_t> image_size;  // If the metadata gives it: a height and a width.
  std::vector<DeclinedRewrite> declined;
  bool exact = false;   // Passes must leave out whatever is not exact to rounding.
  bool frugal = false;  // Passes must make no constant that is larger than its sources.
  std::vector<PortInfo> inputs_with_defaults;        // As the source declares them.
  std::map<std::string, PortRole> port_roles;        // Of containers' parts and states, by name.
  std::map<std::string, std::string> input_aliases;  // PortInfo::alias, by name.
  std::map<std::string, std::string> output_aliases;

  PortRole RoleOf(const std::string& port) const {
    return port_roles.contains(port) ? port_roles.at(port) : PortRole::kValues;
  }
  std::string InputAlias(const std::string& port) const {
    return input_aliases.contains(port) ? input_aliases.at(port) : "";
  }
  std::string OutputAlias(const std::string& port) const {
    return output_aliases.contains(port) ? output_aliases.at(port) : "";
  }
};

// A whole model. It owns the values of all its graphs, and is held by pointer since nodes refer
// back to their graphs.
class Model : public ModelFacts {
 public:
  Graph main;

  // A copy that shares the constants' elements.
  std::unique_ptr<Model> Clone() const;

  Value* NewValue(std::string value_name, DType dtype = DType::kUndefined,
                  const Shape& shape = Shape::UnknownRank());
  Value* NewConstant(std::string value_name, Tensor tensor);
  // From now on, new constants may add up to this much. Passes make some for each use of a weight.
  void LimitNewConstants(int64_t bytes) { new_constant_limit_ = bytes; }

  // Notes why `node` was not optimised, for `inspect`. Returns false, for the matcher to pass on.
  bool Decline(const Node& node, std::string_view rewrite, std::string reason);

  // Removes a node, and lists its layers, and those inside it, as removed for `reason`.
  void Drop(Node* node, std::string_view reason);
  // Removes `node`, whose work `survivor` now does.
  void Absorb(Node* survivor, Node* node);

  // Visits the main graph and then, depth first, every subgraph.
  void ForEachGraph(FunctionRef<void(Graph&)> visit);
  // Graph::ForEachNode, over all of those.
  void ForEachNode(FunctionRef<void(Node&)> visit);

 private:
  std::deque<Value> values_;
  std::optional<int64_t> new_constant_limit_;
  int64_t new_constant_bytes_ = 0;
};

// The values that a node's subgraphs use from outside it, constants aside, each once.
std::vector<Value*> CapturedValues(const Node& node);

// A node as an Operation, with the types and constants that its values have now. A deferred
// constant has no data here.
class NodeOperands {
 public:
  explicit NodeOperands(const Node& node);

  Operation operation() {
    return {node_->def, node_->opset, &node_->attrs, inputs_, outputs_, constants_};
  }

 private:
  const Node* node_;
  std::vector<TensorView> inputs_;
  std::vector<TensorView> outputs_;
  InputSet constants_;
};

// For a new node that does part of another's work.
Provenance PartOf(const Node& node, std::string name);

// Throws if the value is a sequence, map or optional.
void RequirePlainTensor(const Value& value);

// "node 'ID' (Conv)", to begin a message with.
std::string Describe(const Node& node);

// Sets the types and shapes of a node's outputs by its shape rule. Errors name the node.
void InferNode(Node& node);

}  // namespace lamina
