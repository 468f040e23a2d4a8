#include "compiler/passes/normalize/cut_model.h"

#include <algorithm>
#include <unordered_map>

#include "base/tensor/convert.h"
#include "compiler/passes/passes.h"

namespace lamina {
namespace {

// A whole number may stand for a float, as it does in a flag.
Tensor AsTypeOf(const Value& input, const Tensor& value) {
  const DType given = value.dtype();
  if (given == input.dtype) return value;
  const bool converts = IsFloat(input.dtype) ? IsFloat(given) || IsInteger(given)
                                             : IsInteger(input.dtype) && IsInteger(given);
  if (!converts) {
    ThrowInvalid("input '{}' must be {}, but its constant is {}", input.name,
                 DTypeName(input.dtype), DTypeName(given));
  }
  try {
    return Converted(value, input.dtype);
  } catch (const Error& error) {
    RethrowWithContext(error, fmt::format("input '{}'", input.name));
  }
}

std::unordered_map<std::string, Value*> MainValuesByName(const Model& model) {
  std::unordered_map<std::string, Value*> values;
  for (size_t index = 0; index < model.output_names.size(); ++index) {
    values.emplace(model.output_names[index], model.main.outputs()[index]);
  }
  for (Value* input : model.main.inputs) values.emplace(input->name, input);
  for (const Node& node : model.main.nodes()) {
    for (Value* output : node.outputs()) {
      if (output->in_source) values.emplace(output->name, output);
    }
  }
  return values;
}

}  // namespace

void CompileInputsIn(Model& model, const std::map<std::string, Tensor>& values) {
  for (Value* input : model.main.inputs) {
    const auto value = values.find(input->name);
    if (value != values.end()) input->SetConstant(AsTypeOf(*input, value->second));
  }
  std::erase_if(model.main.inputs, [](const Value* input) { return input->is_constant(); });
}

void CutToOutputs(Model& model, const std::vector<std::string>& names) {
  const std::unordered_map<std::string, Value*> values = MainValuesByName(model);
  std::vector<Value*> outputs;
  for (const std::string& name : names) {
    if (!values.contains(name)) {
      ThrowInvalid(
          "the model has no tensor called '{}' outside its branches and loops; its "
          "outputs are '{}'",
          name, Join(model.output_names, "', '"));
    }
    if (std::count(names.begin(), names.end(), name) > 1) {
      ThrowInvalid("'{}' is listed twice as an output", name);
    }
    outputs.push_back(values.at(name));
  }
  std::vector<std::string> kept = names;
  for (const std::string& name : model.output_names) {
    const bool is_listed = std::count(names.begin(), names.end(), name) > 0;
    if (is_listed || model.RoleOf(name) != PortRole::kState) continue;
    kept.push_back(name);  // The model's own variables go on being updated.
    outputs.push_back(values.at(name));
  }
  model.main.sink().SetInputs(outputs);
  model.output_names = kept;
  RemoveDeadNodes(model, "dead");
  std::erase_if(model.main.inputs, [](const Value* input) { return input->uses().empty(); });
}

}  // namespace lamina
