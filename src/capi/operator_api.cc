// Presents a C operator as the CustomOperator of the C++ API.

#include <algorithm>
#include <array>

#include "capi/boundary.h"
#include "capi/handles.h"
#include "runtime/custom_operators.h"

namespace lamina::capi {
namespace {

using Operands = std::array<lamina_tensor, LAMINA_MAX_OPERANDS>;

Operands InputTypes(const lamina_operator& op, const OperatorCall& node) {
  Operands inputs{};
  for (int index = 0; index < op.input_count; ++index) {
    const TensorType type = node.input_type(index);
    inputs[index] = ExportTensor({type.dtype, type.shape});
  }
  return inputs;
}

void ThrowIfRefused(const char* message) {
  if (message != nullptr) ThrowInvalid("{}", message);
}

std::vector<TensorType> Infer(const lamina_operator& op, const OperatorCall& node) {
  const lamina_call call{node};
  Operands outputs{};
  ThrowIfRefused(op.infer(op.user_data, &call, InputTypes(op, node).data(), outputs.data()));
  std::vector<TensorType> types;
  for (const lamina_tensor& output : std::span(outputs).first(op.output_count)) {
    types.push_back({DTypeFromOnnx(output.dtype), ImportShape(output.dims, output.rank)});
  }
  return types;
}

void Compute(const lamina_operator& op, const OperatorCall& node) {
  const lamina_call call{node};
  Operands inputs{};
  Operands outputs{};
  for (int i = 0; i < op.input_count; ++i) inputs[i] = ExportTensor(ViewOf(node.input(i)));
  for (int i = 0; i < op.output_count; ++i) outputs[i] = ExportTensor(ViewOf(node.output(i)));
  ThrowIfRefused(
      op.run(op.user_data, &call, inputs.data(), outputs.data(), node.workspace().data()));
}

int64_t AskedWorkspace(const lamina_operator& op, const OperatorCall& node) {
  if (op.workspace_bytes == nullptr) return 0;
  const lamina_call call{node};
  return static_cast<int64_t>(op.workspace_bytes(op.user_data, &call, InputTypes(op, node).data()));
}

CustomOperator Adapt(const lamina_operator& op) {
  RequireArgument(op.name, "op->name");
  if (std::max(op.input_count, op.output_count) > LAMINA_MAX_OPERANDS) {
    ThrowOverLimit("the operator {} has more than {} inputs or outputs", op.name,
                   LAMINA_MAX_OPERANDS);
  }
  CustomOperator custom = {.name = op.name, .inputs = op.input_count, .outputs = op.output_count};
  // They are joined by spaces again.
  if (op.attributes != nullptr) custom.attributes.emplace_back(op.attributes);
  if (op.infer != nullptr) custom.infer = [op](const auto& node) { return Infer(op, node); };
  if (op.run != nullptr) custom.run = [op](const auto& node) { Compute(op, node); };
  custom.workspace_bytes = [op](const auto& node) { return AskedWorkspace(op, node); };
  return custom;
}

const OperatorCall& NodeOf(const lamina_call* call, const char* name) {
  RequireArgument(name, "name");
  return Required(call, "call").node;
}

template <typename T>
void ExportList(std::span<const T> list, const T** values, size_t* count) {
  Required(values, "values") = list.data();
  Required(count, "count") = list.size();
}

}  // namespace

// GCC does not carry their visibility from the header into this namespace.
extern "C" {

LAMINA_API lamina_status lamina_registry_create(lamina_registry** registry) {
  return Guard([&] {
    Required(registry, "registry") = nullptr;
    *registry = new lamina_registry;
  });
}

LAMINA_API lamina_status lamina_registry_add(lamina_registry* registry, const lamina_operator* op) {
  return Guard([&] {
    auto& operators = Required(registry, "registry").operators;
    std::shared_ptr<const OpDef> def = MakeUsersOperator(Adapt(ReadStruct(op, "op")));
    for (const auto& other : operators) {
      if (other->name == def->name)
        ThrowInvalid("there already is an operator called {}", def->name);
    }
    operators.push_back(std::move(def));
  });
}

LAMINA_API void lamina_registry_destroy(lamina_registry* registry) { delete registry; }

LAMINA_API lamina_status lamina_call_int(const lamina_call* call, const char* name,
                                         int64_t* value) {
  return Guard([&] { *value = NodeOf(call, name).Int(name, Required(value, "value")); });
}

LAMINA_API lamina_status lamina_call_float(const lamina_call* call, const char* name,
                                           float* value) {
  return Guard([&] { *value = NodeOf(call, name).Float(name, Required(value, "value")); });
}

LAMINA_API lamina_status lamina_call_string(const lamina_call* call, const char* name,
                                            const char** value) {
  return Guard([&] {
    RequireArgument(value, "value");
    // One that is present views a whole std::string, and so ends with a zero.
    const std::string_view text = NodeOf(call, name).String(name, {});
    if (text.data() != nullptr) *value = text.data();
  });
}

LAMINA_API lamina_status lamina_call_ints(const lamina_call* call, const char* name,
                                          const int64_t** values, size_t* count) {
  return Guard([&] { ExportList(NodeOf(call, name).Ints(name), values, count); });
}

LAMINA_API lamina_status lamina_call_floats(const lamina_call* call, const char* name,
                                            const float** values, size_t* count) {
  return Guard([&] { ExportList(NodeOf(call, name).Floats(name), values, count); });
}

}  // extern "C"

}  // namespace lamina::capi
