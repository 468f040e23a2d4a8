#include "program/bounded/static_prefix.h"

#include <algorithm>
#include <set>

#include "program/state.h"

namespace lamina {
namespace {

bool IsStaticCall(const ProgramDef& program, const Call& call) {
  if (call.function != 0 || call.def == nullptr || call.def->bound != nullptr) return false;
  for (int index = 0; index < std::ssize(call.inputs); ++index) {
    if (call.inputs[index] == kNoTensor) continue;
    const TensorDef& input = program.tensors[call.inputs[index]];
    if (!input.is_constant && call.def->shape_inputs.Has(index)) return false;
  }
  return std::all_of(call.outputs.begin(), call.outputs.end(),
                     [&](TensorId id) { return program.tensors[id].shape.is_static(); });
}

}  // namespace

int32_t StaticCallCount(const ProgramDef& program) {
  for (const Port& input : program.inputs) {
    if (!program.tensors[input.tensor].shape.is_static()) return 0;
  }
  const std::vector<int32_t> stored_in = StoredInInputs(program);
  int32_t count = 0;
  for (const Call& call : program.calls) {
    const bool stores_state = call.is_view() && stored_in[call.outputs[0]] >= 0;
    if (stores_state || !IsStaticCall(program, call)) break;
    ++count;
  }
  return count;
}

Handover FindHandover(const ProgramDef& program, int32_t calls) {
  std::set<TensorId> held;
  size_t position = 0;
  for (const auto& [opcode, operands] : program.functions[0].code) {
    if (opcode == Opcode::kFree) {
      for (const TensorId id : operands) held.erase(id);
    } else if (opcode != Opcode::kReturn && operands[0] < calls) {
      const std::vector<TensorId>& outputs = program.calls[operands[0]].outputs;
      held.insert(outputs.begin(), outputs.end());
    } else {
      break;
    }
    ++position;
  }
  return {position, {held.begin(), held.end()}};
}

ProgramDef PrefixProgram(const ProgramDef& program, const StaticPrefix& prefix) {
  const Handover handover = FindHandover(program, prefix.calls);
  ProgramDef part{.model_name = program.model_name,
                  .registry = program.registry,
                  .processor = program.processor};
  part.tensors = program.tensors;
  for (TensorDef& tensor : part.tensors) {
    if (!tensor.shape.is_static()) tensor.shape = {};  // Only the VM's calls use it.
  }
  part.calls = std::vector(program.calls.begin(), program.calls.begin() + prefix.calls);
  for (const Port& input : program.inputs) part.inputs.push_back({input.name, input.tensor});
  for (const TensorId id : handover.tensors) part.outputs.push_back({part.tensors[id].name, id});

  Function& main = part.functions.emplace_back(program.functions[0]);
  main.code.resize(handover.position);
  std::set<TensorId> held_inputs(main.parameters.begin(), main.parameters.end());
  for (const auto& [opcode, operands] : main.code) {
    if (opcode != Opcode::kFree) continue;
    for (const TensorId id : operands) held_inputs.erase(id);
  }
  main.code.push_back({Opcode::kFree, {held_inputs.begin(), held_inputs.end()}});
  main.code.push_back({Opcode::kReturn, handover.tensors});
  part.plan = prefix.plan;
  return part;
}

}  // namespace lamina
