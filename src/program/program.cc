#include "program/program.h"

#include <algorithm>

namespace lamina {

void RequireWeights(const ProgramDef& program) {
  if (program.lacks_weights)
    ThrowInvalid("the program was built only to be described, and has no weights");
}

bool HasInputRanges(const ProgramDef& program) {
  return std::any_of(program.inputs.begin(), program.inputs.end(),
                     [](const Port& input) { return !input.ranges.empty(); });
}

void DropUnreadConstants(ProgramDef& program) {
  std::vector<bool> read(program.tensors.size());
  for (const Call& call : program.calls) {
    for (const TensorId id : call.inputs) {
      if (id != kNoTensor) read[id] = true;
    }
  }
  for (const Function& function : program.functions) {
    for (const TensorId id : function.results()) read[id] = true;
  }
  for (const Port& input : program.inputs) {
    if (input.default_tensor != kNoTensor) read[input.default_tensor] = true;
  }
  for (size_t id = 0; id < read.size(); ++id) {
    if (!read[id]) program.tensors[id].data = {};
  }
}

KernelSetup SetupOf(const ProgramDef& program, const Call& call, int threads) {
  return {threads, program.processor.target, &call.parameters};
}

std::string CallLabel(const Call& call) {
  return fmt::format("layer '{}' ({})", call.provenance.name, call.op);
}

std::string DescribeDims(const ProgramDef& program, const Shape& shape) {
  if (std::none_of(shape.begin(), shape.end(), IsSymbol)) return shape.ToString();
  std::vector<std::string> parts;
  for (const int64_t dim : shape) {
    const std::string name = IsSymbol(dim) ? program.symbols[SymbolIndex(dim)] : "";
    parts.push_back(name.empty() ? Shape{dim}.ToString() : name);
  }
  return Join(parts, " x ");
}

TensorView DeclaredView(const ProgramDef& program, TensorId id) {
  if (id == kNoTensor) return {};
  const TensorDef& tensor = program.tensors[id];
  void* data = tensor.is_constant ? const_cast<std::byte*>(tensor.data.bytes.data()) : nullptr;
  return {tensor.dtype, tensor.shape, data};
}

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
