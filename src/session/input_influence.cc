#include "session/input_influence.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "program/bytecode/control.h"

namespace lamina {

InputInfluence::InputInfluence(const ProgramDef& program, const std::vector<int>& inputs,
                               const std::vector<Carry>& carries, Of of)
    : program_(program),
      of_(of),
      influenced_(program.tensors.size()),
      decided_(program.calls.size()) {
  for (const int input : inputs) Mark(program.inputs[input].tensor, true);
  while (std::exchange(changed_, false)) {
    for (const Function& function : program.functions) Spread(function);
    for (const Carry& carry : carries) {
      Mark(program.inputs[carry.input].tensor, Has(program.outputs[carry.output].tensor));
    }
  }
}

bool InputInfluence::HasAny(const std::vector<TensorId>& ids) const {
  return std::any_of(ids.begin(), ids.end(), [this](TensorId id) { return Has(id); });
}

void InputInfluence::Mark(TensorId id, bool influenced) {
  if (!influenced || influenced_[id]) return;
  influenced_[id] = true;
  changed_ = true;
}

void InputInfluence::Spread(const Function& function) {
  for (const Instruction& instruction : function.code) {
    if (instruction.opcode == Opcode::kShape) SpreadOverKernel(instruction.operands[0]);
    if (instruction.opcode == Opcode::kCall) {
      SpreadOverControl(instruction.operands[0], program_.functions[instruction.operands[1]]);
    }
  }
}

void InputInfluence::SpreadOverKernel(CallId id) {
  const Call& call = program_.calls[id];
  const bool reads_shape_alone = call.op == "Shape" || call.op == "Size";
  if ((reads_shape_alone && of_ == Of::kValues) || !HasAny(call.inputs)) return;
  for (const TensorId output : call.outputs) Mark(output, true);
  bool sizes_result = call.def->bound != nullptr;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    sizes_result |= call.def->shape_inputs.Has(static_cast<int>(i)) && Has(call.inputs[i]);
  }
  decided_[id] = sizes_result;
}

void InputInfluence::SpreadOverControl(CallId id, const Function& body) {
  const Call& call = program_.calls[id];
  const ControlKind kind = ControlKindOf(call.op);
  const std::vector<TensorId>& results = body.results();
  // A Loop's parameters line up with its inputs, and come one place later than its results.
  const size_t shift = kind == ControlKind::kLoop ? 1 : 0;
  const bool loops = kind == ControlKind::kLoop || kind == ControlKind::kScan;
  const size_t fed_back = loops ? ReadLoopSignature(call).carried + shift : 0;
  for (size_t i = shift; i < body.parameters.size(); ++i) {
    Mark(body.parameters[i],
         HasAt(call.inputs, i) || (i - shift < fed_back && HasAt(results, i - shift)));
  }
  if (kind == ControlKind::kIf) decided_[id] = HasAt(call.inputs, 0);
  if (kind == ControlKind::kLoop) {
    decided_[id] = HasAt(call.inputs, 0) || HasAt(call.inputs, 1) || HasAt(results, 0);
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    Mark(call.outputs[i], decided_[id] || HasAt(results, i + shift));
  }
}

CallId FailedCall(const ProgramDef& program, const Error& error) {
  const std::string_view message = error.what();
  for (CallId call = 0; call < std::ssize(program.calls); ++call) {
    const std::string label = fmt::format("layer '{}'", program.calls[call].provenance.name);
    if (message.starts_with(label)) return call;
  }
  return -1;
}

std::vector<int> InputsBehind(const ProgramDef& program, CallId call, std::vector<int> inputs) {
  // A branch that cannot run has no operands to follow.
  if (call < 0 || program.calls[call].inputs.empty()) return inputs;
  std::erase_if(inputs, [&](int input) {
    return !InputInfluence(program, {input}, {}, InputInfluence::Of::kValuesAndShapes)
                .Reaches(call);
  });
  return inputs;
}

}  // namespace lamina
