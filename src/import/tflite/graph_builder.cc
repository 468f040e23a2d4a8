#include "import/tflite/graph_builder.h"

#include <algorithm>

#include "base/limits.h"
#include "import/tflite/options.h"
#include "import/tflite/tensors.h"

namespace lamina::tflite {
namespace {

// A node and its values take about this much, besides their names.
constexpr int64_t kBytesPerOperand = 256;

template <typename Work>
auto WithSubject(std::string_view kind, const std::string& name, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    RethrowWithContext(error, fmt::format("{} '{}'", kind, name));
  }
}

}  // namespace

std::string Claim(std::unordered_map<std::string, int>& taken, const std::string& name) {
  std::string claimed = name;
  while (!taken.emplace(claimed, 1).second) claimed = fmt::format("{}#{}", name, ++taken[name]);
  return claimed;
}

UnsupportedLayers GraphBuilder::Build(const schema::Signature* signature) {
  const int64_t index = signature != nullptr ? signature->subgraph() : 0;
  Scope scope{index, file_.Subgraph(index), model_.main};
  model_.main.name = "__main__";
  NamePorts(scope, signature);
  for (const int input : file_.List<int>(scope.source.inputs())) {
    WithSubject("input", NameOf(scope, input), [&] { DeclareInput(scope, input); });
  }
  FindVariables();
  BuildOperators(scope);
  std::vector<Value*> outputs;
  for (const int output : file_.List<int>(scope.source.outputs())) {
    const std::string& name = model_.output_names.emplace_back(port_names_[{index, output}]);
    WithSubject("output", name, [&] {
      outputs.push_back(ReadValue(scope, output));
      if (unsupported_.empty() && !HasExactType(TensorOf(scope, output))) {
        ThrowUnsupported("complex and 4-bit outputs are not supported");
      }
    });
  }
  model_.main.sink().SetInputs(outputs);
  model_.main.ForEachNode([this](Node& node) {
    if (node.op == "tflite.DEQUANTIZE" && node.input(0)->is_constant() &&
        node.output()->uses().empty()) {
      model_.Drop(&node, "folded");
    }
  });
  DeclareStates();
  if (model_.main.outputs().empty() && unsupported_.empty()) {
    ThrowInvalid("the model has no outputs");
  }
  return std::move(unsupported_);
}

// Ports have the first claim to their names.
void GraphBuilder::NamePorts(Scope& scope, const schema::Signature* signature) {
  for (const auto* ports : {scope.source.inputs(), scope.source.outputs()}) {
    for (const int tensor : file_.List<int>(ports)) {
      std::string& name = port_names_[{scope.index, tensor}];
      if (name.empty()) name = Claim(taken_names_, NameOf(scope, tensor));
    }
  }
  if (signature == nullptr) return;
  const auto learn = [&](const auto* ports, std::map<std::string, std::string>& names) {
    for (int64_t index = 0; index < SizeOf(ports); ++index) {
      const schema::SignaturePort& port = At(ports, index, "port");
      const auto own = port_names_.find({scope.index, static_cast<int>(port.tensor())});
      if (own != port_names_.end()) names.emplace(own->second, file_.Text(port.name()));
    }
  };
  learn(signature->inputs(), model_.input_aliases);
  learn(signature->outputs(), model_.output_aliases);
}

void GraphBuilder::DeclareInput(Scope& scope, int tensor) {
  const schema::Tensor& source = TensorOf(scope, tensor);
  if (!HasExactType(source)) {
    ThrowUnsupported("complex and 4-bit inputs are not supported");
  }
  Value& input = *model_.main.inputs.emplace_back(Define(scope, tensor));
  input.shape = DeclaredShapeOf(file_, source);
  const std::vector<int64_t> signature = file_.List<int64_t>(source.shape_signature());
  if (std::ssize(signature) != input.shape.rank()) return;
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if (IsKnown(signature[axis])) continue;
    input.shape[axis] = SymbolDim(std::ssize(model_.symbols));
    model_.symbols.emplace_back();
  }
}

void GraphBuilder::BuildOperators(Scope& scope) {
  for (int64_t index = 0; index < SizeOf(scope.source.operators()); ++index) {
    if (std::ssize(model_.layers) >= limits::kMaxNodes) {
      ThrowOverLimit("the model has more than {} nodes", limits::kMaxNodes);
    }
    if (depth_ > 0) CountNesting(1);
    BuildOperator(scope, At(scope.source.operators(), index, "operator"));
  }
}

// An operator has no name of its own, so it takes its first output's.
void GraphBuilder::BuildOperator(Scope& scope, const schema::Operator& source) {
  const std::string op = file_.OperatorName(source);
  Site site{scope, source, "", file_.List<int>(source.inputs()), file_.List<int>(source.outputs())};
  file_.CountUnfolded(kBytesPerOperand * (std::ssize(site.inputs) + std::ssize(site.outputs)));
  std::string name = op;
  if (!site.outputs.empty()) {
    name = NameOf(scope, site.outputs[0]);
  } else if (!site.inputs.empty()) {
    name += ":" + NameOf(scope, site.inputs[0]);
  }
  site.id = Claim(taken_ids_, name);
  model_.layers.push_back({site.id, op});
  try {
    const Builtin* builtin = FindBuiltin(op);
    if (builtin != nullptr && builtin->is_custom() == file_.IsCustom(source)) {
      BuildComposite(*builtin, site);
    } else if (file_.IsCustom(source) || !BuildStructural(op, site)) {
      Refuse(op, site);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOverLimit) throw;
    if (error.kind() != ErrorKind::kUnsupported) {
      RethrowWithContext(error, fmt::format("node '{}' ({})", site.id, op));
    }
    Refuse(fmt::format("{} ({})", op, error.what()), site);
  }
}

bool GraphBuilder::BuildStructural(const std::string& op, Site& site) {
  struct Structural {
    std::string_view name;
    void (GraphBuilder::*build)(Site&);
    Arity inputs;
    Arity outputs;
  };
  constexpr Arity kNone = {0, 0};
  constexpr Arity kOne = {1, 1};
  constexpr Arity kMany = {0, Arity::kAny};
  static constexpr Structural kOperators[] = {
      {"DENSIFY", &GraphBuilder::BuildDensify, kOne, kOne},
      {"IF", &GraphBuilder::BuildIf, {1, Arity::kAny}, kMany},
      {"STABLEHLO_CASE", &GraphBuilder::BuildCase, {1, Arity::kAny}, kMany},
      {"WHILE", &GraphBuilder::BuildWhile, kMany, kMany},
      {"STABLEHLO_COMPOSITE", &GraphBuilder::BuildDecomposition, kMany, kMany},
      {"CALL_ONCE", &GraphBuilder::BuildCallOnce, kNone, kNone},
      {"VAR_HANDLE", &GraphBuilder::BuildHandle, kNone, kOne},
      {"READ_VARIABLE", &GraphBuilder::BuildRead, kOne, kOne},
      {"ASSIGN_VARIABLE", &GraphBuilder::BuildAssign, {2, 2}, kNone},
      {"HASHTABLE", &GraphBuilder::BuildHandle, kNone, kOne},
      {"HASHTABLE_IMPORT", &GraphBuilder::BuildTableImport, {3, 3}, kNone},
      {"HASHTABLE_FIND", &GraphBuilder::BuildTableFind, {3, 3}, kOne},
      {"HASHTABLE_SIZE", &GraphBuilder::BuildTableSize, kOne, kOne},
  };
  for (const Structural& structural : kOperators) {
    if (structural.name != op) continue;
    RequireOperands(site, structural.inputs, structural.outputs);
    (this->*structural.build)(site);
    return true;
  }
  return false;
}

void GraphBuilder::RequireOperands(const Site& site, Arity inputs, Arity outputs) {
  const auto fits = [](const std::vector<int>& list, Arity arity) {
    return std::ssize(list) >= arity.min && std::ssize(list) <= arity.max;
  };
  if (!fits(site.inputs, inputs) || !fits(site.outputs, outputs)) {
    ThrowInvalid("it cannot have {} inputs and {} outputs", site.inputs.size(),
                 site.outputs.size());
  }
}

void GraphBuilder::BuildComposite(const Builtin& builtin, Site& site) {
  RequireOperands(site, builtin.inputs, builtin.outputs);
  Scope& scope = site.scope;
  const auto encoding_of = [&](int tensor) {
    return EncodingOf(file_, scope.source, TensorOf(scope, tensor));
  };
  std::vector<Value*> inputs(site.inputs.size());
  std::vector<Encoding> encodings(site.inputs.size());
  for (int position = 0; position < std::ssize(inputs); ++position) {
    int tensor = site.inputs[position];
    if (tensor == -1) continue;
    // Weights are rearranged as they are stored, and only then widened.
    const int stored = position == builtin.weights_input ? Read(scope, tensor).stored_weights : -1;
    if (stored >= 0) tensor = stored;
    inputs[position] = ReadValue(scope, tensor);
    encodings[position] = encoding_of(tensor);
    encodings[position].is_only_storage = stored >= 0;
  }
  Attributes attributes =
      builtin.options != nullptr ? ReadOptions(file_, site.source, *builtin.options) : Attributes();
  std::vector<Value*> outputs;
  for (const int tensor : site.outputs) {
    encodings.push_back(encoding_of(tensor));
    outputs.push_back(Define(scope, tensor));
  }
  for (int state = 0; state < builtin.states.count; ++state) {
    const int tensor = site.inputs[builtin.states.first + state * builtin.states.step];
    const int variable = VariableOfTensor(scope, tensor);
    encodings.push_back(encoding_of(tensor));
    contents_[variable] = outputs.emplace_back(
        model_.NewValue(variables_[variable].name + ":updated", TypeOf(TensorOf(scope, tensor))));
  }
  WriteEncodings(encodings, attributes);
  attributes.Set(kBuiltinAttribute, std::string(builtin.name));
  AddNode(site, fmt::format("tflite.{}", builtin.name), inputs, outputs, std::move(attributes))
      .composite = &BuiltinComposite();
  if (builtin.name == "DEQUANTIZE" && inputs[0] != nullptr && inputs[0]->is_constant()) {
    scope.tensors[site.outputs[0]].stored_weights = site.inputs[0];
  }
}

// Sparse constants are expanded as they are read.
void GraphBuilder::BuildDensify(Site& site) {
  Bind(site.scope, site.outputs[0], {ReadValue(site.scope, site.inputs[0])});
  RemoveLayer(site, "folded");
}

// The operators after it are still built, so that all that is unsupported is listed at once.
void GraphBuilder::Refuse(const std::string& cause, Site& site) {
  unsupported_[cause].push_back(site.id);
  for (const int tensor : site.outputs) {
    site.scope.tensors.emplace(tensor, Binding{model_.NewValue(NameOf(site.scope, tensor))});
  }
}

Node& GraphBuilder::AddNode(Site& site, std::string_view op, const std::vector<Value*>& inputs,
                            const std::vector<Value*>& outputs, Attributes attributes) {
  Node& node = *site.scope.graph.Insert(nullptr, op, inputs, outputs, std::move(attributes));
  node.provenance = {.name = site.id, .layers = {site.id}};
  return node;
}

void GraphBuilder::RemoveLayer(const Site& site, std::string_view reason) {
  model_.removed_layers.push_back({site.id, std::string(reason)});
}

const schema::Tensor& GraphBuilder::TensorOf(const Scope& scope, int tensor) {
  return At(scope.source.tensors(), tensor, "tensor");
}

std::string GraphBuilder::NameOf(const Scope& scope, int tensor) {
  std::string name = file_.Text(TensorOf(scope, tensor).name());
  return name.empty() ? fmt::format("tensor_{}", tensor) : name;
}

GraphBuilder::Binding GraphBuilder::Read(Scope& scope, int tensor) {
  if (const auto bound = scope.tensors.find(tensor); bound != scope.tensors.end()) {
    return bound->second;
  }
  const schema::Tensor& source = TensorOf(scope, tensor);
  if (source.is_variable()) return {contents_[VariableOfTensor(scope, tensor)]};
  Value*& constant = constants_[{scope.index, tensor}];
  if (constant != nullptr) return {constant};
  TypeOf(source);  // Its refusal should name no tensor, so that like causes are listed together.
  Tensor elements =
      WithSubject("tensor", NameOf(scope, tensor), [&] { return ConstantOf(file_, source); });
  if (!elements.defined()) ThrowInvalid("nothing defines the tensor '{}'", NameOf(scope, tensor));
  constant = NewValueFor(scope, tensor);
  constant->SetConstant(std::move(elements));
  return {constant};
}

Value* GraphBuilder::ReadValue(Scope& scope, int tensor) {
  Value* value = Read(scope, tensor).value;
  if (value == nullptr) ThrowUnsupported("with a resource as data");
  return value;
}

GraphBuilder::Bindings GraphBuilder::ReadAll(Scope& scope, std::span<const int> tensors) {
  Bindings bindings;
  for (const int tensor : tensors) {
    bindings.push_back(Read(scope, tensor));
    bindings.back().stored_weights = -1;  // It would mean nothing in another subgraph.
  }
  return bindings;
}

Value* GraphBuilder::NewValueFor(const Scope& scope, int tensor) {
  const auto port = depth_ == 0 ? port_names_.find({scope.index, tensor}) : port_names_.end();
  Value* value = model_.NewValue(
      port != port_names_.end() ? port->second : Claim(taken_names_, NameOf(scope, tensor)),
      TypeOf(TensorOf(scope, tensor)));
  value->in_source = true;
  return value;
}

void GraphBuilder::Bind(Scope& scope, int tensor, const Binding& binding) {
  TensorOf(scope, tensor);  // Checks the index.
  if (!scope.tensors.emplace(tensor, binding).second) {
    ThrowInvalid("the tensor '{}' is defined twice", NameOf(scope, tensor));
  }
}

Value* GraphBuilder::Define(Scope& scope, int tensor) {
  Value* value = NewValueFor(scope, tensor);
  Bind(scope, tensor, {value});
  return value;
}

}  // namespace lamina::tflite
