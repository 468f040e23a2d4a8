#include <algorithm>

#include "base/tensor/ports.h"
#include "compiler/passes/passes.h"

namespace lamina {
namespace {

Value& FindInput(const Model& model, const std::string& name) {
  std::vector<std::string> names;
  for (Value* input : model.main.inputs) {
    if (input->name == name) return *input;
    names.push_back("'" + input->name + "'");
  }
  ThrowInvalid("the model has no input named '{}'; it has {}", name,
               names.empty() ? "none" : Join(names, ", "));
}

Value* FindDefault(Model& model, const std::string& name) {
  Value* found = nullptr;
  const auto search = [&](const std::vector<Value*>& values) {
    for (Value* value : values) {
      if (value != nullptr && value->is_input_default && value->name == name) found = value;
    }
  };
  model.ForEachGraph([&](Graph& graph) {
    for (const Node& node : graph.nodes()) search(node.inputs());
    search(graph.outputs());
  });
  return found;
}

}  // namespace

void KeepAsInput(Model& model, const std::string& name) {
  std::vector<PortInfo>& ports = model.inputs_with_defaults;
  const auto port = std::find_if(ports.begin(), ports.end(),
                                 [&](const PortInfo& other) { return other.name == name; });
  if (port == ports.end()) return;
  Value& input = *model.main.inputs.emplace_back(model.NewValue(name, port->dtype, port->shape));
  input.in_source = true;
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if (IsKnown(input.shape[axis])) continue;
    input.shape[axis] = SymbolDim(std::ssize(model.symbols));
    model.symbols.push_back(port->dim_names[axis]);
  }
  if (Value* weight = FindDefault(model, name)) {
    input.default_value = weight->constant;
    weight->ReplaceAllUsesWith(&input);
  } else {  // Nothing reads it.
    input.default_value = Tensor::Zeros(port->dtype, WithOpenDimsAsZero(port->shape));
  }
  ports.erase(port);
}

void BindInputShapes(Model& model, const std::map<std::string, Shape>& shapes) {
  // kUnknownDim where the given shapes disagree about a name.
  std::map<std::string, int64_t> sizes_by_name;
  for (const auto& [name, shape] : shapes) {
    Value& input = FindInput(model, name);
    if (!shape.is_static() || !MayBeEqual(input.shape, shape)) {
      ThrowInvalid("input '{}' has the shape {}, but {} was given", name, input.shape.ToString(),
                   shape.ToString());
    }
    ByteSize(input.dtype, shape);  // Throws if it overflows.
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      if (!IsSymbol(input.shape[axis])) continue;
      const auto entry =
          sizes_by_name.emplace(model.symbols[SymbolIndex(input.shape[axis])], shape[axis]).first;
      if (entry->second != shape[axis]) entry->second = kUnknownDim;
    }
    input.shape = shape;
  }

  for (const char* placeholder : {"", "?", "None", "-1"}) sizes_by_name.erase(placeholder);
  for (Value* input : model.main.inputs) {
    for (int axis = 0; axis < input->shape.rank(); ++axis) {
      int64_t& dim = input->shape[axis];
      if (!IsSymbol(dim)) continue;
      const auto size = sizes_by_name.find(model.symbols[SymbolIndex(dim)]);
      if (size != sizes_by_name.end() && IsKnown(size->second)) dim = size->second;
    }
  }
}

}  // namespace lamina
