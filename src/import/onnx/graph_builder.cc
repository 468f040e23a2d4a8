#include "import/onnx/graph_builder.h"

#include <algorithm>

#include "base/limits.h"
#include "graph/containers.h"
#include "import/onnx/microsoft/composites.h"
#include "import/onnx/microsoft/spellings.h"
#include "import/onnx/model_inputs.h"
#include "import/onnx/naming.h"
#include "import/onnx/node_order.h"
#include "import/onnx/old_forms.h"

namespace lamina::onnx {

// The names that one graph can see.
struct GraphBuilder::Scope {
  Scope* outer = nullptr;  // Null for the model's graph and for a function's body.
  int depth = 0;
  const FunctionProto* function = nullptr;
  std::map<std::string_view, const AttributeProto*> arguments;  // The function's attributes.
  std::unordered_map<std::string_view, Value*> values;  // Null for an omitted function input.
  std::unordered_map<std::string_view, const InitializerProto*> initializers;

  // Follows a reference to the caller's attribute. Null if the caller did not give it.
  const AttributeProto* Bind(const AttributeProto& attribute) const {
    if (attribute.reference.empty()) return &attribute;
    const auto argument = arguments.find(attribute.reference);
    return argument != arguments.end() ? argument->second : nullptr;
  }
};

namespace {

std::optional<int64_t> FindOpset(const std::vector<OpsetProto>& opsets, std::string_view domain) {
  std::optional<int64_t> newest;
  for (const OpsetProto& opset : opsets) {
    if (opset.domain == domain) newest = std::max(newest.value_or(0), opset.version);
  }
  return newest;
}

int CheckedDefaultOpset(std::optional<int64_t> version) {
  if (!version) {
    ThrowUnsupported(
        "the model declares no opset for ONNX's own operators; export it again, for opset {} or "
        "later",
        kOldestOpset);
  }
  if (*version < 1 || *version > kNewestOpset) {
    ThrowUnsupported(
        "the model uses opset {}, and Lamina has {} to {}; export it for one of those, or convert "
        "it with onnx.version_converter",
        *version, kOldestOpset, kNewestOpset);
  }
  return static_cast<int>(*version);
}

std::span<const std::string_view> WithoutTrailingBlanks(std::span<const std::string_view> names) {
  while (!names.empty() && names.back().empty()) names = names.first(names.size() - 1);
  return names;
}

// For each output its rank, or -1, and then its dimensions. Declarations are often stale, so these
// are used only for a loop that makes no trip, where there is nothing else to go by.
std::vector<int64_t> DeclaredOutputShapes(const GraphProto& body) {
  std::vector<int64_t> list;
  for (const ValueInfoProto& output : body.outputs) {
    list.push_back(output.shape ? std::ssize(*output.shape) : -1);
    if (!output.shape) continue;
    for (const DimensionProto& dimension : *output.shape) list.push_back(dimension.value);
  }
  return list;
}

void CheckNesting(int depth) {
  if (depth > limits::kMaxNesting) {
    ThrowOverLimit(
        "subgraphs and function calls are nested more than {} deep, or a function calls itself",
        limits::kMaxNesting);
  }
}

}  // namespace

GraphBuilder::GraphBuilder(const ModelProto& proto, TensorReader& tensors, const Registry& registry,
                           Model& model)
    : proto_(proto), tensors_(tensors), registry_(registry), model_(model) {
  for (const FunctionProto& function : proto.functions) {
    functions_[{function.domain, function.name, function.overload}] = &function;
  }
}

UnsupportedNodes GraphBuilder::Build() {
  const GraphProto& graph = *proto_.graph;
  if (graph.outputs.empty()) ThrowInvalid("the model has no outputs");
  Scope scope;
  DeclareModelInputs(scope);
  model_.main.name = "__main__";
  BuildBody(graph, model_.main, scope);
  for (const ValueInfoProto& input : graph.inputs) {
    if (!scope.initializers.contains(input.name)) continue;
    const auto weight = scope.values.find(input.name);
    if (weight != scope.values.end() && nibble_weights_.contains(weight->second)) continue;
    DeclareInputWithDefault(input, weight != scope.values.end() ? weight->second : nullptr, model_);
  }
  for (const ValueInfoProto& output : graph.outputs) model_.output_names.emplace_back(output.name);
  return std::move(unsupported_);
}

void GraphBuilder::DeclareModelInputs(Scope& scope) {
  for (const InitializerProto& initializer : proto_.graph->initializers) {
    scope.initializers[initializer.name] = &initializer;
  }
  for (const ValueInfoProto& info : proto_.graph->inputs) {
    if (scope.initializers.contains(info.name)) continue;
    try {
      if (!info.has_type || info.name.empty()) ThrowInvalid("it has no name or no type");
      DeclareInput(info, *Define(info.name, scope), model_);
    } catch (const Error& error) {
      RethrowWithContext(error, fmt::format("input '{}'", info.name));
    }
  }
}

void GraphBuilder::BuildBody(const GraphProto& proto, Graph& graph, Scope& scope) {
  for (const InitializerProto& initializer : proto.initializers) {
    scope.initializers[initializer.name] = &initializer;
  }
  for (const NodeProto* node : SortNodes(proto)) BuildNode(*node, graph, scope);
  for (const ValueInfoProto& info : proto.outputs) {
    Value* output = Resolve(info.name, scope);
    if (output == nullptr) ThrowInvalid("the graph output '{}' has no value", info.name);
    graph.sink().SetInput(graph.sink().input_count(), output);
  }
  CheckNibbleInputs(graph.sink(), nibble_weights_);
}

void GraphBuilder::BuildNode(const NodeProto& proto, Graph& graph, Scope& scope) {
  if (++node_count_ > limits::kMaxNodes) {
    ThrowOverLimit("the model has more than {} nodes", limits::kMaxNodes);
  }
  if (scope.function != nullptr && ++function_node_count_ > limits::kMaxNodesFromFunctions) {
    ThrowOverLimit("the model's functions unfold to more than {} nodes",
                   limits::kMaxNodesFromFunctions);
  }
  const std::string op = proto.domain.empty() ? std::string(proto.op_type)
                                              : fmt::format("{}.{}", proto.domain, proto.op_type);
  Node& node = *graph.Insert(nullptr, op, {}, {});
  node.def = registry_.FindOp(op);
  node.provenance.name = proto.name;
  node.scope = PathOfScopes(proto.name_scopes);
  const auto imported = FindOpset(proto_.opsets, proto.domain);
  const auto own =
      scope.function != nullptr ? FindOpset(scope.function->opsets, proto.domain) : imported;
  const auto function = functions_.find({proto.domain, proto.op_type, proto.overload});
  const bool is_call = function != functions_.end();
  node.opset = proto.domain.empty() && !is_call ? CheckedDefaultOpset(own ? own : imported) : 1;

  try {
    std::vector<Value*> inputs;
    for (const std::string_view name : proto.inputs) inputs.push_back(Resolve(name, scope));
    const size_t fixed_inputs = op == kLoopOp ? 2 : 0;
    while (inputs.size() > fixed_inputs && inputs.back() == nullptr) inputs.pop_back();
    node.SetInputs(inputs);
    CheckNibbleInputs(node, nibble_weights_);
    if (is_call) {
      BuildCall(proto, *function->second, node, scope);
    } else {
      BuildOperator(proto, node, scope);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kOverLimit) throw;
    if (error.kind() != ErrorKind::kUnsupported) RethrowWithContext(error, DescribeNode(proto));
    unsupported_[&node] = error.what();
  }

  // Only optional outputs can be left off; for the others a blank means that nothing reads it.
  const bool has_optional_outputs = node.def != nullptr && node.def->outputs.max != Arity::kAny;
  std::vector<Value*> outputs;
  for (const std::string_view name :
       has_optional_outputs ? WithoutTrailingBlanks(proto.outputs) : std::span(proto.outputs)) {
    outputs.push_back(name.empty() ? model_.NewValue("") : Define(name, scope));
  }
  while (node.def != nullptr &&
         std::ssize(outputs) <
             std::min<int64_t>(node.def->outputs.min, std::ssize(proto.outputs))) {
    outputs.push_back(model_.NewValue(""));
  }
  node.SetOutputs(outputs);
}

void GraphBuilder::BuildOperator(const NodeProto& proto, Node& node, Scope& scope) {
  // Lamina's own operators are for the compiler to make, not for files to name.
  if (node.op.starts_with("lamina.")) node.SetOp(fmt::format("custom.{}", node.op));
  if (node.op == kIfOp) {
    BuildSubgraph(proto, "then_branch", "then", node, scope);
    BuildSubgraph(proto, "else_branch", "else", node, scope);
  } else if (node.op == kLoopOp || node.op == kScanOp) {
    if (node.op == kScanOp && node.opset < 9 && node.input(0) != nullptr) {
      ThrowUnsupported("with opset 8's sequence_lens");
    }
    BuildSubgraph(proto, "body", "body", node, scope);
  } else if (node.def == nullptr && FindContainerComposite(node.op) != nullptr) {
    if (node.op == kSequenceMapOp) BuildSubgraph(proto, "body", "body", node, scope);
  } else if (proto.domain == "com.microsoft.nchwc") {
    ThrowUnsupported("its layout suits one processor; optimise with ORT_ENABLE_EXTENDED instead");
  } else if (node.def == nullptr && node.op != "Constant") {
    node.composite = FindComposite(node.op);
    if (node.composite == nullptr) ThrowUnsupported("");
  } else if (node.def != nullptr && node.opset < node.def->since_opset) {
    ThrowUnsupported("it is not in opset {}", node.opset);
  }
  for (const AttributeProto& attribute : proto.attributes) {
    const AttributeProto* bound = scope.Bind(attribute);
    if (bound == nullptr || (!bound->graph.empty() && !node.subgraphs.empty())) continue;
    node.attrs.Set(attribute.name, ReadAttribute(*bound));
  }
  if (node.opset < kOldestOpset && proto.domain.empty()) RaiseToOldestOpset(node);
  RespellMicrosoftAttributes(node);
}

void GraphBuilder::BuildSubgraph(const NodeProto& proto, std::string_view attribute,
                                 std::string_view role, Node& node, Scope& scope) {
  const auto found = std::find_if(proto.attributes.begin(), proto.attributes.end(),
                                  [&](const AttributeProto& a) { return a.name == attribute; });
  const AttributeProto* bound = found != proto.attributes.end() ? scope.Bind(*found) : nullptr;
  if (bound == nullptr || bound->graph.empty())
    ThrowInvalid("the graph '{}' is missing", attribute);
  CheckNesting(scope.depth + 1);

  Graph& graph = *node.subgraphs.emplace_back(std::make_unique<Graph>());
  graph.name = role;
  Scope inner{&scope, scope.depth + 1, scope.function, scope.arguments};
  for (const ValueInfoProto& input : bound->graph[0].inputs) {
    graph.inputs.push_back(Define(input.name, inner));
    // A Loop's body chooses whether its trip number and condition are scalars or vectors of one.
    if (node.op == kLoopOp && graph.inputs.size() <= 2 && input.shape && input.shape->size() == 1) {
      graph.inputs.back()->shape = {1};
    }
  }
  BuildBody(bound->graph[0], graph, inner);
  if (node.op == kLoopOp || node.op == kScanOp) {
    node.attrs.Set("declared_shapes", DeclaredOutputShapes(bound->graph[0]));
  }
}

void GraphBuilder::BuildCall(const NodeProto& proto, const FunctionProto& function, Node& node,
                             Scope& scope) {
  if (proto.inputs.size() > function.body.inputs.size() ||
      proto.outputs.size() > function.body.outputs.size()) {
    ThrowInvalid("it has more inputs or outputs than its function");
  }
  CheckNesting(scope.depth + 1);
  Scope inner{nullptr, scope.depth + 1, &function};
  for (const AttributeProto& fallback : function.attribute_defaults) {
    inner.arguments[fallback.name] = &fallback;
  }
  for (const AttributeProto& attribute : proto.attributes) {
    if (const AttributeProto* bound = scope.Bind(attribute))
      inner.arguments[attribute.name] = bound;
  }

  node.SetOp(kCallOp);
  Graph& body = *node.subgraphs.emplace_back(std::make_unique<Graph>());
  body.name = function.name;
  std::vector<Value*> arguments;
  for (int index = 0; index < std::ssize(function.body.inputs); ++index) {
    const std::string_view parameter = function.body.inputs[index].name;
    if (node.input(index) == nullptr) {
      inner.values[parameter] = nullptr;
    } else {
      arguments.push_back(node.input(index));
      body.inputs.push_back(Define(parameter, inner));
    }
  }
  node.SetInputs(arguments);
  BuildBody(function.body, body, inner);
  const auto results = body.outputs().begin();
  body.sink().SetInputs({results, results + std::ssize(proto.outputs)});
}

AttributeValue GraphBuilder::ReadAttribute(const AttributeProto& attribute) {
  switch (attribute.type) {
    case AttributeProto::kFloat:
      return attribute.float_value;
    case AttributeProto::kInt:
      return attribute.int_value;
    case AttributeProto::kString:
      return std::string(attribute.string_value);
    case AttributeProto::kTensor:
      return tensors_.Read(attribute.tensor);
    case AttributeProto::kFloats:
      return attribute.floats;
    case AttributeProto::kInts:
      return attribute.ints;
    case AttributeProto::kStrings:
      return std::vector<std::string>(attribute.strings.begin(), attribute.strings.end());
    case AttributeProto::kType:  // Optional's: the element type, and whether it is a sequence.
      if (!attribute.type_value.is_tensor || attribute.type_value.key_type != 0) {
        ThrowUnsupported("of something other than tensors");
      }
      return std::vector<int64_t>{attribute.type_value.element_type,
                                  attribute.type_value.is_sequence ? 1 : 0};
    case AttributeProto::kUndefined:
      ThrowInvalid("the attribute '{}' has no value", attribute.name);
    default:
      ThrowUnsupported("the type of the attribute '{}' is not supported", attribute.name);
  }
}

Value* GraphBuilder::Define(std::string_view name, Scope& scope) {
  Value* value = model_.NewValue(std::string(name));
  value->in_source = true;
  if (scope.initializers.contains(name) || !scope.values.emplace(name, value).second) {
    ThrowInvalid("the tensor '{}' is defined twice", name);
  }
  return value;
}

Value* GraphBuilder::Resolve(std::string_view name, Scope& scope) {
  if (name.empty()) return nullptr;
  for (Scope* level = &scope; level != nullptr; level = level->outer) {
    if (const auto value = level->values.find(name); value != level->values.end()) {
      return value->second;
    }
    const auto initializer = level->initializers.find(name);
    if (initializer == level->initializers.end()) continue;
    try {
      if (initializer->second->is_sparse) ThrowUnsupported("sparse tensors are not supported");
      const TensorProto tensor = ParseTensor(initializer->second->tensor);
      const auto nibbles = tensors_.ReadNibbles(tensor);
      Value* weight =
          model_.NewConstant(std::string(name), nibbles ? nibbles->second : tensors_.Read(tensor));
      if (nibbles) nibble_weights_[weight] = nibbles->first;
      weight->in_source = !nibbles;
      return level->values[name] = weight;
    } catch (const Error& error) {
      RethrowWithContext(error, fmt::format("weight '{}'", name));
    }
  }
  ThrowInvalid("nothing defines the tensor '{}'", name);
}

}  // namespace lamina::onnx
