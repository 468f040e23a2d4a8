#include "program/program.h"

namespace lamina {
namespace {

TensorView DeclaredView(const ProgramDef& program, TensorId id) {
  if (id == kNoTensor) return {};
  const TensorDef& tensor = program.tensors[id];
  void* data = tensor.is_constant ? const_cast<std::byte*>(tensor.data.bytes.data()) : nullptr;
  return {tensor.dtype, tensor.shape, data};
}

}  // namespace

CallOperands::CallOperands(const ProgramDef& program, const Call& call) : call_(&call) {
  for (const TensorId id : call.inputs) {
    if (id != kNoTensor && program.tensors[id].is_constant) {
      constants_.Add(static_cast<int>(inputs_.size()));
    }
    inputs_.push_back(DeclaredView(program, id));
  }
  for (const TensorId id : call.outputs) outputs_.push_back(DeclaredView(program, id));
}

}  // namespace lamina
