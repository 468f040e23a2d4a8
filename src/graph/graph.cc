#include "graph/graph.h"
#include "base/stop_signal.h"

#include <unordered_set>

namespace lamina {
namespace {

void VisitGraphs(Graph& graph, FunctionRef<void(Graph&)> visit) {
  visit(graph);
  for (Node& node : graph.nodes()) {
    for (const auto& subgraph : node.subgraphs) VisitGraphs(*subgraph, visit);
  }
}

void CollectCaptures(const Graph& graph, std::unordered_set<const Value*>& seen,
                     std::vector<Value*>& captures) {
  const auto note_uses = [&](const std::vector<Value*>& values) {
    for (Value* value : values) {
      if (value != nullptr && !value->is_constant() && seen.insert(value).second) {
        captures.push_back(value);
      }
    }
  };
  seen.insert(graph.inputs.begin(), graph.inputs.end());
  for (const Node& node : graph.nodes()) {
    note_uses(node.inputs());
    for (const auto& subgraph : node.subgraphs) CollectCaptures(*subgraph, seen, captures);
    seen.insert(node.outputs().begin(), node.outputs().end());
  }
  note_uses(graph.outputs());
}

}  // namespace

TensorView Value::view() const {
  return is_constant() ? ViewOf(constant) : TensorView{dtype, shape};
}

void Value::SetConstant(Tensor tensor) {
  dtype = tensor.dtype();
  shape = tensor.shape();
  constant = std::move(tensor);
}

void Value::ReplaceAllUsesWith(Value* replacement) {
  if (replacement == this) return;
  while (!uses_.empty()) uses_.back().node->SetInput(uses_.back().input, replacement);
}

Node::~Node() = default;

void Node::SetOp(std::string_view name, Attributes attributes) {
  op = name;
  def = FindOp(name);
  opset = kNewestOpset;
  attrs = std::move(attributes);
}

void Node::SetInput(int index, Value* value) {
  if (index >= input_count()) {
    inputs_.resize(index + 1);
    use_positions_.resize(index + 1);
  }
  if (Value* old = inputs_[index]) {
    const Use moved = old->uses_.back();
    old->uses_[use_positions_[index]] = moved;
    moved.node->use_positions_[moved.input] = use_positions_[index];
    old->uses_.pop_back();
    if (is_sink()) --old->sink_uses_;
  }
  inputs_[index] = value;
  if (value != nullptr) {
    use_positions_[index] = value->uses_.size();
    value->uses_.push_back({this, index});
    if (is_sink()) ++value->sink_uses_;
  }
}

void Node::SetInputs(const std::vector<Value*>& values) {
  if (&values == &inputs_) return;
  for (int index = 0; index < input_count(); ++index) SetInput(index, nullptr);
  inputs_.clear();
  for (Value* value : values) SetInput(input_count(), value);
}

void Node::SetOutputs(const std::vector<Value*>& values) {
  for (Value* old : outputs_) {
    if (old->producer_ == this) old->producer_ = nullptr;
  }
  outputs_ = values;
  for (Value* value : outputs_) value->producer_ = this;
}

Node* Graph::Insert(Node* before, std::string_view op, const std::vector<Value*>& node_inputs,
                    const std::vector<Value*>& node_outputs, Attributes attributes) {
  const bool at_end = before == nullptr || before->is_sink();
  const auto position = nodes_.emplace(at_end ? nodes_.end() : before->position_, this);
  position->position_ = position;
  position->SetOp(op, std::move(attributes));
  position->SetInputs(node_inputs);
  position->SetOutputs(node_outputs);
  return &*position;
}

Node* Graph::InsertAfter(Node* after, std::string_view op, const std::vector<Value*>& node_inputs,
                         const std::vector<Value*>& node_outputs, Attributes attributes) {
  const auto next = std::next(after->position_);
  return Insert(next != nodes_.end() ? &*next : nullptr, op, node_inputs, node_outputs,
                std::move(attributes));
}

void Graph::MoveBefore(Node* node, Node* before) {
  const bool at_end = before == nullptr || before->is_sink();
  nodes_.splice(at_end ? nodes_.end() : before->position_, node->graph_->nodes_, node->position_);
  node->graph_ = this;
}

void Graph::Remove(Node* node) {
  for (const auto& subgraph : node->subgraphs) {
    subgraph->sink().SetInputs({});
    while (!subgraph->nodes_.empty()) subgraph->Remove(&subgraph->nodes_.back());
  }
  node->SetInputs({});
  node->SetOutputs({});
  node->removed_ = true;
  removed_.splice(removed_.end(), nodes_, node->position_);
}

void Graph::ForEachNode(FunctionRef<void(Node&)> visit) {
  std::vector<Node*> snapshot;
  snapshot.reserve(nodes_.size());
  for (Node& node : nodes_) snapshot.push_back(&node);
  for (Node* node : snapshot) {
    PollStop();
    if (!node->removed_) visit(*node);
  }
}

Value* Model::NewValue(std::string value_name, DType dtype, const Shape& shape) {
  Value& value = values_.emplace_back();
  value.name = std::move(value_name);
  value.dtype = dtype;
  value.shape = shape;
  return &value;
}

Value* Model::NewConstant(std::string value_name, Tensor tensor) {
  if (new_constant_limit_) {
    new_constant_bytes_ += tensor.size_bytes();
    if (new_constant_bytes_ > *new_constant_limit_) {
      ThrowOverLimit("the constants derived from the weights pass the limit of {}, at '{}'",
                     FormatBytes(*new_constant_limit_), value_name);
    }
  }
  Value* value = NewValue(std::move(value_name));
  value->SetConstant(std::move(tensor));
  return value;
}

bool Model::Decline(const Node& node, std::string_view rewrite, std::string reason) {
  declined.push_back({node.provenance.name, std::string(rewrite), std::move(reason)});
  return false;
}

void Model::Drop(Node* node, std::string_view reason) {
  for (const std::string& id : node->provenance.layers) {
    removed_layers.push_back({id, std::string(reason)});
  }
  for (const auto& subgraph : node->subgraphs) {
    subgraph->ForEachNode([this](Node& inner) { Drop(&inner, "dead"); });
  }
  node->graph().Remove(node);
}

void Model::Absorb(Node* survivor, Node* node) {
  Provenance& kept = survivor->provenance;
  const Provenance& merged = node->provenance;
  if (kept.layers.empty() && !merged.layers.empty()) {
    kept.name = merged.name;
    kept.cause.clear();
  }
  kept.layers.insert(kept.layers.end(), merged.layers.begin(), merged.layers.end());
  kept.shared_layers.insert(kept.shared_layers.end(), merged.shared_layers.begin(),
                            merged.shared_layers.end());
  node->graph().Remove(node);
}

void Model::ForEachGraph(FunctionRef<void(Graph&)> visit) { VisitGraphs(main, visit); }

void Model::ForEachNode(FunctionRef<void(Node&)> visit) {
  ForEachGraph([visit](Graph& graph) { graph.ForEachNode(visit); });
}

std::vector<Value*> CapturedValues(const Node& node) {
  std::unordered_set<const Value*> seen;
  std::vector<Value*> captures;
  for (const auto& subgraph : node.subgraphs) CollectCaptures(*subgraph, seen, captures);
  return captures;
}

Provenance PartOf(const Node& node, std::string name) {
  const Provenance& whole = node.provenance;
  return {.name = std::move(name),
          .shared_layers = whole.layers.empty() ? whole.shared_layers : whole.layers,
          .cause = whole.cause};
}

void RequirePlainTensor(const Value& value) {
  if (value.container.is_plain()) return;
  ThrowInvalid("'{}' must be a tensor, not a sequence, map or optional", value.name);
}

std::string Describe(const Node& node) {
  return fmt::format("node '{}' ({})", node.provenance.name, node.op);
}

NodeOperands::NodeOperands(const Node& node) : node_(&node) {
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->is_constant()) constants_.Add(static_cast<int>(inputs_.size()));
    if (input != nullptr && input->constant.is_deferred()) {
      inputs_.push_back({input->dtype, input->shape});
    } else {
      inputs_.push_back(input != nullptr ? input->view() : TensorView{});
    }
  }
  for (const Value* output : node.outputs()) outputs_.push_back(output->view());
}

void InferNode(Node& node) {
  NodeOperands operands(node);
  const Operation op = operands.operation();
  try {
    if (node.def == nullptr) ThrowUnsupported("the operator is not supported");
    for (const Value* input : node.inputs()) {
      if (input != nullptr) RequirePlainTensor(*input);
    }
    InferOutputs(op);
  } catch (const Error& error) {
    RethrowWithContext(error, Describe(node));
  }
  for (int index = 0; index < op.output_count(); ++index) {
    node.output(index)->dtype = op.output(index).dtype;
    node.output(index)->shape = op.output(index).shape;
  }
}

}  // namespace lamina
