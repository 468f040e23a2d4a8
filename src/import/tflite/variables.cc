// A variable is followed from one assignment to the next, in the order of the file. What it holds
// at the start is an input of the model, and what it holds at the end an output: a state.

#include <algorithm>

#include "base/tensor/ports.h"
#include "graph/composite.h"
#include "import/onnx/microsoft/composites.h"
#include "import/tflite/graph_builder.h"
#include "import/tflite/options.h"
#include "import/tflite/tensors.h"

namespace lamina::tflite {
namespace {

constexpr OptionLayout kCallOnceOptions = {103, {{{"body"}}}};
constexpr OptionLayout kTableOptions = {107, {{{"id"}}}};
constexpr OptionLayout kHandleOptions = {111,
                                         {{{"container", Option::kText}, {"name", Option::kText}}}};

std::string TensorKey(int64_t subgraph, int64_t tensor) {
  return fmt::format("tensor {} {}", subgraph, tensor);
}

}  // namespace

// The key and the name of the resource that an operator makes a handle for.
std::optional<std::pair<std::string, std::string>> GraphBuilder::ResourceOf(
    const schema::Operator& op) {
  const std::string type = file_.IsCustom(op) ? "" : file_.OperatorName(op);
  if (type == "HASHTABLE") {
    const std::string name =
        fmt::format("table {}", ReadOptions(file_, op, kTableOptions).Int("id"));
    return {{name, name}};
  }
  if (type != "VAR_HANDLE") return std::nullopt;
  const Attributes options = ReadOptions(file_, op, kHandleOptions);
  const std::string name(options.String("name"));
  return {{fmt::format("variable {} {}{}", name.size(), name, options.String("container")), name}};
}

int GraphBuilder::AddVariable(const std::string& key, std::string name) {
  const auto [entry, is_new] = variables_by_key_.emplace(key, variables_.size());
  if (!is_new) return entry->second;
  file_.CountUnfolded(sizeof(Value) + sizeof(Variable));
  const std::string wanted = name.empty() ? "variable" : name;
  do {
    name = Claim(taken_names_, wanted);
  } while (!taken_names_.emplace(PortName(name, PortRole::kState), 1).second);
  contents_.push_back(model_.NewValue(name));
  variables_.push_back({.name = std::move(name), .state = contents_.back()});
  return entry->second;
}

// Before anything is built, since a loop must know all that its body might change.
void GraphBuilder::FindVariables() {
  for (int64_t index = 0; index < SizeOf(file_.model().subgraphs()); ++index) {
    const schema::Subgraph& subgraph = file_.Subgraph(index);
    for (int64_t position = 0; position < SizeOf(subgraph.tensors()); ++position) {
      const schema::Tensor& tensor = At(subgraph.tensors(), position, "tensor");
      if (tensor.is_variable()) AddVariable(TensorKey(index, position), file_.Text(tensor.name()));
    }
    for (int64_t position = 0; position < SizeOf(subgraph.operators()); ++position) {
      if (const auto resource = ResourceOf(At(subgraph.operators(), position, "operator"))) {
        AddVariable(resource->first, resource->second);
      }
    }
  }
}

int GraphBuilder::VariableOfTensor(const Scope& scope, int tensor) {
  const auto found = variables_by_key_.find(TensorKey(scope.index, tensor));
  if (found == variables_by_key_.end()) {
    ThrowInvalid("its state '{}' is not a variable", NameOf(scope, tensor));
  }
  TypeVariable(found->second, scope, tensor);
  return found->second;
}

// Unless CALL_ONCE gave it a value, it starts at zero, in the encoding of the tensor that uses it.
void GraphBuilder::TypeVariable(int variable, const Scope& scope, int tensor) {
  Tensor& initial = variables_[variable].initial;
  if (!initial.defined()) {
    const schema::Tensor& source = TensorOf(scope, tensor);
    const Encoding encoding = EncodingOf(file_, scope.source, source);
    Shape shape = DeclaredShapeOf(file_, source);
    if (encoding.is_complex) shape.push_back(2);
    file_.CountUnfolded(ByteSize(TypeOf(source), shape));
    initial = Tensor::Zeros(TypeOf(source), shape);
    for (int64_t index = 0; encoding.is_quantized() && index < shape.element_count(); ++index) {
      StoreFromDouble(initial.dtype(), initial.data(), index,
                      static_cast<double>(encoding.zero_points[0]));
    }
  }
  variables_[variable].state->dtype = initial.dtype();
}

void GraphBuilder::DeclareStates() {
  for (size_t index = 0; index < variables_.size(); ++index) {
    const Variable& variable = variables_[index];
    Value& state = *variable.state;
    const bool is_assigned = contents_[index] != &state;
    if (!variable.initial.defined()) continue;
    if (!is_assigned) state.SetConstant(variable.initial);  // A weight, in effect.
    if (!is_assigned || state.uses().empty()) continue;
    state.dtype = variable.initial.dtype();
    state.shape = variable.initial.shape();
    state.in_source = true;
    const std::span<const std::byte> bytes(static_cast<const std::byte*>(variable.initial.data()),
                                           variable.initial.size_bytes());
    if (std::count(bytes.begin(), bytes.end(), std::byte{0}) != std::ssize(bytes)) {
      state.default_value = variable.initial;
    }
    model_.main.inputs.push_back(&state);
    model_.main.sink().SetInput(model_.main.sink().input_count(), contents_[index]);
    model_.output_names.push_back(PortName(variable.name, PortRole::kState));
    model_.port_roles[variable.name] = PortRole::kState;
    model_.port_roles[model_.output_names.back()] = PortRole::kState;
  }
}

int GraphBuilder::ReadResource(Site& site) {
  const int variable = Read(site.scope, site.inputs[0]).variable;
  if (variable < 0) ThrowUnsupported("its resource comes from another operator");
  return variable;
}

void GraphBuilder::BuildHandle(Site& site) {
  if (const auto resource = ResourceOf(site.source)) {
    Bind(site.scope, site.outputs[0], {.variable = variables_by_key_.at(resource->first)});
  }
  RemoveLayer(site, "alias");
}

void GraphBuilder::BuildRead(Site& site) {
  const int variable = ReadResource(site);
  TypeVariable(variable, site.scope, site.outputs[0]);
  AddNode(site, "Identity", {contents_[variable]}, {Define(site.scope, site.outputs[0])});
}

void GraphBuilder::BuildAssign(Site& site) {
  const int variable = ReadResource(site);
  TypeVariable(variable, site.scope, site.inputs[1]);
  contents_[variable] = ReadValue(site.scope, site.inputs[1]);
  RemoveLayer(site, "alias");
}

void GraphBuilder::EvaluateNodes(Graph& graph) {
  const auto evaluate = [this](Node& node) {
    std::vector<Tensor> inputs;
    for (const Value* input : node.inputs()) {
      if (input != nullptr && !input->is_constant()) ThrowUnsupported("it reads a variable");
      inputs.push_back(input != nullptr ? input->constant : Tensor());
    }
    InferNode(node);
    for (const Value* output : node.outputs()) {
      if (!output->shape.is_static()) ThrowUnsupported("a size in it depends on data");
      file_.CountUnfolded(ByteSize(output->dtype, output->shape));
    }
    std::vector<Tensor> results = Evaluate(*node.def, node.opset, node.attrs, inputs,
                                           static_cast<int>(node.outputs().size()));
    for (size_t index = 0; index < results.size(); ++index) {
      node.outputs()[index]->SetConstant(std::move(results[index]));
    }
    model_.Drop(&node, "folded");
  };
  graph.ForEachNode([&](Node& node) {
    if (node.composite == nullptr) return evaluate(node);
    for (Node* part : Expansion::Expand(model_, node)) evaluate(*part);
  });
}

// The subgraph runs here, and what it assigns is what a state starts from.
void GraphBuilder::BuildCallOnce(Site& site) {
  RemoveLayer(site, "folded");
  const int64_t body = ReadOptions(file_, site.source, kCallOnceOptions).Int("body");
  if (!initializers_.insert(body).second) return;
  file_.CountUnfolded(std::ssize(contents_) * int64_t{sizeof(void*)});
  Graph graph;
  std::vector<Value*> assigned = contents_;
  Inline(body, {}, graph);
  std::swap(assigned, contents_);
  if (!unsupported_.empty()) return;
  EvaluateNodes(graph);
  for (size_t index = 0; index < assigned.size(); ++index) {
    if (assigned[index] != contents_[index]) variables_[index].initial = assigned[index]->constant;
  }
}

// LiteRT fills a table once, and ignores later imports.
void GraphBuilder::BuildTableImport(Site& site) {
  Variable& table = variables_[ReadResource(site)];
  const Value* keys = ReadValue(site.scope, site.inputs[1]);
  const Value* values = ReadValue(site.scope, site.inputs[2]);
  if (!keys->is_constant() || !values->is_constant()) {
    ThrowUnsupported("its keys or values are not constant");
  }
  if (!table.keys.defined()) {
    table.keys = keys->constant;
    table.initial = values->constant;
  }
  RemoveLayer(site, "folded");
}

void GraphBuilder::BuildTableFind(Site& site) {
  const Variable& table = variables_[ReadResource(site)];
  const Value* fallback = ReadValue(site.scope, site.inputs[2]);
  if (!table.keys.defined() || !fallback->is_constant()) {
    ThrowUnsupported("its table is not filled before, or its default is not constant");
  }
  constexpr std::string_view kEncoder = "ai.onnx.ml.LabelEncoder";
  Value* keys = ReadValue(site.scope, site.inputs[1]);
  AddNode(site, kEncoder, {keys}, {Define(site.scope, site.outputs[0])},
          {{"keys_tensor", table.keys},
           {"values_tensor", table.initial},
           {"default_tensor", fallback->constant}})
      .composite = onnx::FindComposite(kEncoder);
}

void GraphBuilder::BuildTableSize(Site& site) {
  const Tensor& keys = variables_[ReadResource(site)].keys;
  const int64_t size = keys.defined() ? keys.shape().element_count() : 0;
  Define(site.scope, site.outputs[0])->SetConstant(Tensor::Copy(DType::kInt64, {1}, &size));
  RemoveLayer(site, "folded");
}

}  // namespace lamina::tflite
