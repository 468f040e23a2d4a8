#include "program/verify/verify.h"

#include <algorithm>
#include <set>

#include "base/tensor/ports.h"
#include "program/bytecode/control.h"
#include "program/decoder.h"
#include "program/plan/textures.h"
#include "program/state.h"
#include "program/verify/verify_code.h"
#include "program/verify/verify_plan.h"

namespace lamina {
namespace {

bool HoldsOnlyBools(std::span<const std::byte> bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte x) { return x <= std::byte{1}; });
}

// The declared shape, with whatever else the shape rule knows.
Shape MostSpecificShape(Shape declared, const Shape& inferred) {
  if (!declared.has_rank()) return inferred;
  for (int axis = 0; axis < inferred.rank(); ++axis) {
    if (IsKnown(inferred[axis])) declared[axis] = inferred[axis];
  }
  return declared;
}

class ProgramVerifier {
 public:
  explicit ProgramVerifier(const ProgramDef& program) : program_(program) {}

  void Run(VmPlanVerifier verify_vm_plan) {
    if (program_.functions.empty()) ThrowInvalid("the program has no main function");
    if (program_.executor == ExecutorKind::kGraph && !program_.plan) {
      ThrowInvalid("the program asks for the graph executor, but has no memory plan");
    }
    for (const TensorDef& tensor : program_.tensors) {
      try {
        VerifyTensor(tensor);
      } catch (const Error& error) {
        RethrowWithContext(error, fmt::format("tensor '{}'", tensor.name));
      }
    }
    for (const Call& call : program_.calls) {
      try {
        VerifyCall(call);
      } catch (const Error& error) {
        RethrowWithContext(error, CallLabel(call));
      }
    }
    VerifyCode(program_);
    for (const Function& function : program_.functions) {
      for (const TensorId result : function.results()) VerifyReadable(result);
    }
    VerifyPorts(program_.inputs, program_.functions[0].parameters, "inputs");
    VerifyPorts(program_.outputs, program_.functions[0].results(), "outputs");
    VerifyRanges(program_);
    VerifyStates(program_);
    if (program_.decoder) VerifyDecoder(program_);
    if (program_.plan) VerifyPlan(program_);
    if (program_.vm_plan) {
      if (verify_vm_plan == nullptr) ThrowUnsupported("this runtime lacks the VM");
      verify_vm_plan(program_, *program_.vm_plan);
    }
    VerifyDevices(program_);
  }

 private:
  void VerifyTensor(const TensorDef& tensor) {
    if (tensor.dtype != DType::kUndefined) DTypeFromOnnx(static_cast<int64_t>(tensor.dtype));
    for (const int64_t dim : tensor.shape) {
      if (dim < SymbolDim(std::ssize(program_.symbols) - 1)) {
        ThrowInvalid("its shape names a symbol that does not exist");
      }
    }
    if (tensor.is_constant || tensor.shape.is_static()) ByteSize(tensor.dtype, tensor.shape);
    const std::span<const std::byte> bytes = tensor.data.bytes;
    if (!tensor.is_constant && (tensor.is_packed || !bytes.empty())) {
      ThrowInvalid("it has data, but is not a constant");
    }
    const int64_t alignment = tensor.is_packed ? kAlignment : ElementAlignment(tensor.dtype);
    if (reinterpret_cast<uintptr_t>(bytes.data()) % alignment != 0) {
      ThrowInvalid("its data is not aligned to {} bytes", alignment);
    }
    // Tensors may share their bytes, which are then looked at only once.
    if (tensor.dtype == DType::kBool && bool_data_.insert({bytes.data(), bytes.size()}).second &&
        !HoldsOnlyBools(bytes)) {
      ThrowInvalid("it is a bool tensor with values other than 0 and 1");
    }
  }

  // Only a constant that nothing reads may have lost its bytes.
  void VerifyReadable(TensorId id) const {
    const TensorDef& tensor = program_.tensors[id];
    if (!tensor.is_constant || tensor.is_packed) return;
    const int64_t size = ByteSize(tensor.dtype, tensor.shape);
    if (std::ssize(tensor.data.bytes) != size) {
      ThrowInvalid("the constant '{}' has {} bytes, and needs {}", tensor.name,
                   tensor.data.bytes.size(), size);
    }
  }

  void VerifyOperand(TensorId id) const {
    if (id < 0 || id >= std::ssize(program_.tensors)) ThrowInvalid("there is no tensor {}", id);
    const TensorDef& tensor = program_.tensors[id];
    if (tensor.dtype == DType::kUndefined) ThrowInvalid("'{}' has no type", tensor.name);
    if (program_.plan && !tensor.shape.is_static()) {
      ThrowInvalid("the program has a memory plan, but the shape of '{}' is unknown", tensor.name);
    }
    VerifyReadable(id);
  }

  void VerifyCall(const Call& call) const {
    for (const TensorId id : call.inputs) {
      if (id != kNoTensor) VerifyOperand(id);
    }
    for (const TensorId id : call.outputs) VerifyOperand(id);
    for (const Attribute& attribute : call.attrs.entries()) {
      const auto* tensor = std::get_if<Tensor>(&attribute.value);
      if (tensor != nullptr && tensor->dtype() == DType::kBool &&
          !HoldsOnlyBools(tensor->values<std::byte>())) {
        ThrowInvalid("the attribute '{}' has bool values other than 0 and 1", attribute.name);
      }
    }
    if (ControlKindOf(call.op) == ControlKind::kNone) return VerifyKernelCall(call);
    if (call.def != nullptr || call.variant != nullptr) ThrowInvalid("control flow has no kernel");
    if (program_.plan) ThrowInvalid("a program with a memory plan cannot have control flow");
  }

  void VerifyKernelCall(const Call& call) const {
    if (call.def == nullptr || call.def->name != call.op) ThrowInvalid("it has no definition");
    if (call.opset < call.def->since_opset) ThrowInvalid("opset {} does not have it", call.opset);
    const Variant* variant = call.variant;
    if (variant == nullptr || (!variant->op.empty() && variant->op != call.op)) {
      ThrowInvalid("it has no kernel");
    }
    CheckParameters(*variant, call.parameters);
    // Before any rule runs, since rules take the constants that they read to be plain.
    VerifyWhichArePacked(call);
    CallOperands operands(program_, call);
    const Operation op = operands.operation();
    InferOutputs(op);
    for (int index = 0; index < op.output_count(); ++index) {
      VerifyOutput(program_.tensors[call.outputs[index]], op.output(index));
    }
    if (program_.plan && call.def->bound != nullptr) {
      ThrowInvalid("its shapes depend on the data, so it cannot have a memory plan");
    }
    if (!CanCompute(*variant, op)) ThrowInvalid("the kernel {} cannot compute it", variant->id);
    VerifyPackedSizes(call, op);
  }

  void VerifyWhichArePacked(const Call& call) const {
    for (int index = 0; index < std::ssize(call.inputs); ++index) {
      if (call.inputs[index] == kNoTensor) continue;
      const TensorDef& tensor = program_.tensors[call.inputs[index]];
      const bool wanted = tensor.is_constant && call.variant->packed_inputs.Has(index);
      if (tensor.is_packed != wanted || (wanted && call.def->shape_inputs.Has(index))) {
        ThrowInvalid("'{}' is not packed as the kernel {} expects", tensor.name, call.variant->id);
      }
    }
  }

  void VerifyPackedSizes(const Call& call, const Operation& op) const {
    for (int index = 0; index < op.input_count(); ++index) {
      if (!op.has_input(index)) continue;
      const TensorDef& tensor = program_.tensors[call.inputs[index]];
      if (!tensor.is_packed) continue;
      const int64_t size = call.variant->packed_bytes(op, index);
      if (std::ssize(tensor.data.bytes) != size) {
        ThrowInvalid("the packed constant '{}' has {} bytes, and needs {}", tensor.name,
                     tensor.data.bytes.size(), size);
      }
    }
  }

  // The compiler may know more than the shape rule does, and the VM checks that claim as it runs.
  // The graph executor checks nothing, so for it the rule must prove the shape.
  void VerifyOutput(const TensorDef& declared, TensorView& inferred) const {
    const bool agrees = program_.plan ? declared.shape == inferred.shape
                                      : MayBeEqual(declared.shape, inferred.shape);
    if (declared.dtype != inferred.dtype || !agrees) {
      ThrowInvalid("'{}' is declared as {} {}, but the operator gives {} {}", declared.name,
                   DTypeName(declared.dtype), declared.shape.ToString(), DTypeName(inferred.dtype),
                   inferred.shape.ToString());
    }
    inferred.shape = MostSpecificShape(declared.shape, inferred.shape);
  }

  void VerifyPorts(const std::vector<Port>& ports, const std::vector<TensorId>& tensors,
                   std::string_view what) const {
    const auto matches = [](const Port& port, TensorId id) { return port.tensor == id; };
    if (!std::equal(ports.begin(), ports.end(), tensors.begin(), tensors.end(), matches)) {
      ThrowInvalid("the program's {} are not those of its main function", what);
    }
    for (const Port& port : ports) {
      VerifyOperand(port.tensor);
      if (port.index_limit < 0) ThrowInvalid("'{}' has a negative index limit", port.name);
      if (port.role != PortRole::kValues && port.role != PortRole::kState) VerifyPart(port, ports);
      if (port.default_tensor != kNoTensor) VerifyDefault(port);
    }
  }

  void VerifyPart(const Port& part, const std::vector<Port>& ports) const {
    if (part.role > PortRole::kPresence) ThrowInvalid("'{}' has an unknown role", part.name);
    const auto owns = [&](const Port& port) {
      return port.role == PortRole::kValues && PortName(port.name, part.role) == part.name;
    };
    const TensorDef& tensor = program_.tensors[part.tensor];
    const bool has_its_type =
        part.role == PortRole::kPresence
            ? tensor.dtype == DType::kBool && MayBeEqual(tensor.shape, Shape())
            : part.role == PortRole::kKeys || tensor.dtype == DType::kInt64;
    if (!has_its_type || std::none_of(ports.data(), &part, owns)) {
      ThrowInvalid("'{}' does not describe a sequence, map or optional", part.name);
    }
  }

  void VerifyDefault(const Port& port) const {
    VerifyOperand(port.default_tensor);
    const TensorDef& input = program_.tensors[port.tensor];
    const TensorDef& value = program_.tensors[port.default_tensor];
    if (!value.is_constant || value.is_packed || value.dtype != input.dtype ||
        !MayBeEqual(value.shape, input.shape)) {
      ThrowInvalid("the default of '{}' is not a constant of its type and shape", port.name);
    }
  }

  const ProgramDef& program_;
  std::set<std::pair<const std::byte*, size_t>> bool_data_;
};

}  // namespace

std::shared_ptr<const VerifiedProgram> Verify(ProgramDef program, VmPlanVerifier verify_vm_plan) {
  ProgramVerifier(program).Run(verify_vm_plan);
  return std::shared_ptr<const VerifiedProgram>(new VerifiedProgram(std::move(program)));
}

}  // namespace lamina
