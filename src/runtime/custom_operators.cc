#include "runtime/custom_operators.h"

#include <algorithm>

namespace lamina {
namespace {

// The definition points into the rest, so it never moves.
struct CustomOpDef : OpDef {
  CustomOperator custom;
  std::string attribute_list;
};

const CustomOperator& CustomOf(const Operation& op) {
  return static_cast<const CustomOpDef*>(op.def)->custom;
}

// Callers add the layer's name to an Error, and expect nothing else.
template <typename Result>
Result CallUser(const std::function<Result(const OperatorCall&)>& function,
                const OperatorCall& call) {
  try {
    return function(call);
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    ThrowOverLimit("out of memory");
  } catch (const std::exception& exception) {
    ThrowInvalid("{}", exception.what());
  }
}

void InferCustom(const Operation& op) {
  const std::vector<TensorType> types = CallUser(CustomOf(op).infer, OperatorCall(op));
  if (std::ssize(types) != op.output_count()) {
    ThrowInvalid("its shape rule gives {} outputs in place of {}", types.size(), op.output_count());
  }
  const bool inputs_are_static =
      std::all_of(op.inputs.begin(), op.inputs.end(),
                  [](const TensorView& input) { return input.shape.is_static(); });
  for (int index = 0; index < op.output_count(); ++index) {
    TensorView& output = op.output(index);
    output.dtype = DTypeFromOnnx(static_cast<int64_t>(types[index].dtype));
    output.shape = types[index].shape;
    if (inputs_are_static && !output.shape.is_static()) {
      ThrowInvalid("its shape rule leaves the shape of output {} unknown", index);
    }
  }
}

int64_t CustomWorkspaceBytes(const Operation& op) {
  const CustomOperator& custom = CustomOf(op);
  const int64_t bytes =
      custom.workspace_bytes ? CallUser(custom.workspace_bytes, OperatorCall(op)) : 0;
  if (bytes < 0) ThrowInvalid("it asks for {} bytes of workspace", bytes);
  return Workspace::BytesFor<std::byte>(bytes);
}

void RunCustom(const Operation& op, Workspace workspace) {
  CallUser(CustomOf(op).run, OperatorCall(op, workspace.Take<std::byte>(CustomWorkspaceBytes(op))));
}

double CustomFlops(const Operation& op) { return CallUser(CustomOf(op).flops, OperatorCall(op)); }

void CheckDefinition(const CustomOperator& op) {
  if (!IsUsersOperatorName(op.name)) {
    ThrowInvalid("the operator '{}' needs a domain of its own, as in com.example.Swirl", op.name);
  }
  if (!op.infer || !op.run) ThrowInvalid("the operator {} needs both `infer` and `run`", op.name);
  if (op.inputs < 0 || op.outputs < 1) {
    ThrowInvalid("the operator {} cannot have {} inputs and {} outputs", op.name, op.inputs,
                 op.outputs);
  }
}

const TensorView& OperandAt(std::span<const TensorView> operands, int index,
                            std::string_view role) {
  if (index < 0 || index >= std::ssize(operands)) ThrowInvalid("it has no {} {}", role, index);
  return operands[index];
}

Tensor Borrowed(const TensorView& view) {
  if (!view.shape.is_static() || (view.data == nullptr && view.count() > 0)) {
    ThrowInvalid("a tensor's elements are known only in `run`");
  }
  return Tensor::Borrow(view.dtype, view.shape, view.data);
}

}  // namespace

TensorType OperatorCall::input_type(int index) const {
  const TensorView& view = OperandAt(op_.inputs, index, "input");
  return {view.dtype, view.shape};
}

Tensor OperatorCall::input(int index) const {
  return Borrowed(OperandAt(op_.inputs, index, "input"));
}

Tensor OperatorCall::output(int index) const {
  return Borrowed(OperandAt(op_.outputs, index, "output"));
}

int64_t OperatorCall::Int(std::string_view name, int64_t fallback) const {
  return op_.attrs->Int(name, fallback);
}

float OperatorCall::Float(std::string_view name, float fallback) const {
  return op_.attrs->Float(name, fallback);
}

std::string_view OperatorCall::String(std::string_view name, std::string_view fallback) const {
  return op_.attrs->String(name, fallback);
}

std::span<const int64_t> OperatorCall::Ints(std::string_view name) const {
  return op_.attrs->Ints(name);
}

std::span<const float> OperatorCall::Floats(std::string_view name) const {
  return op_.attrs->Floats(name);
}

bool IsUsersOperatorName(std::string_view name) {
  return name.find('.') != std::string_view::npos && !name.starts_with("lamina.");
}

std::shared_ptr<const OpDef> MakeUsersOperator(CustomOperator op) {
  CheckDefinition(op);
  auto def = std::make_shared<CustomOpDef>();
  def->custom = std::move(op);
  def->attribute_list = Join(def->custom.attributes, " ");
  const CustomOperator& custom = def->custom;
  static_cast<OpDef&>(*def) = {.name = custom.name,
                               .inputs = {custom.inputs, custom.inputs},
                               .outputs = {custom.outputs, custom.outputs},
                               .attributes = def->attribute_list,
                               .infer = InferCustom,
                               .run = RunCustom,
                               .workspace_bytes = CustomWorkspaceBytes,
                               .flops = custom.flops ? CustomFlops : nullptr,
                               .pure = false};
  return def;
}

}  // namespace lamina
