#include "program/state.h"

#include <algorithm>
#include <limits>

#include "ops/fused.h"

namespace lamina {

int64_t StateBytes(const ProgramDef& program) {
  int64_t bytes = 0;
  for (const State& state : program.states) {
    const TensorDef& tensor = program.tensors[program.inputs[state.input].tensor];
    if (state.is_planned) bytes = CheckedAdd(bytes, ByteSize(tensor.dtype, tensor.shape));
  }
  return bytes;
}

std::vector<bool> PlannedStateInputs(const ProgramDef& program) {
  std::vector<bool> is_state(program.inputs.size());
  for (const State& state : program.states) {
    if (state.is_planned) is_state[state.input] = true;
  }
  return is_state;
}

std::vector<bool> PlannedStateOutputs(const ProgramDef& program) {
  std::vector<bool> is_state(program.outputs.size());
  for (const State& state : program.states) {
    if (state.is_planned) is_state[state.output] = true;
  }
  return is_state;
}

std::vector<int32_t> StoredInInputs(const ProgramDef& program) {
  std::vector<int32_t> inputs(program.tensors.size(), -1);
  for (const State& state : program.states) {
    if (state.is_planned) inputs[program.outputs[state.output].tensor] = state.input;
  }
  return inputs;
}

std::vector<int32_t> AppendedInInputs(const ProgramDef& program) {
  // Of the main function's kernels. A use that may outlast its call counts as later than all.
  constexpr CallId kForEver = std::numeric_limits<CallId>::max();
  std::vector<CallId> last_readers(program.tensors.size(), -1);
  std::vector<TensorId> next_values(program.inputs.size(), kNoTensor);
  const std::vector<int32_t> stored_in = StoredInInputs(program);
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    const Call& call = program.calls[id];
    const bool only_reads = call.function == 0 && call.variant != nullptr && !call.is_view();
    for (const TensorId input : call.inputs) {
      if (input == kNoTensor) continue;
      last_readers[input] = std::max(last_readers[input], only_reads ? id : kForEver);
    }
    if (call.is_view() && stored_in[call.outputs[0]] >= 0) {
      next_values[stored_in[call.outputs[0]]] = call.inputs[0];
    }
  }
  for (const Function& function : program.functions) {
    for (const TensorId result : function.results()) last_readers[result] = kForEver;
  }

  std::vector<int32_t> inputs(program.tensors.size(), -1);
  for (const State& state : program.states) {
    const TensorId cache = program.inputs[state.input].tensor;
    if (last_readers[cache] < 0 || last_readers[cache] == kForEver) continue;
    const Call& call = program.calls[last_readers[cache]];
    if (call.op == fused::kCacheWrite && call.variant->in_place_inputs.Has(fused::kWrittenCache) &&
        call.inputs[fused::kWrittenCache] == cache && call.outputs[0] == next_values[state.input] &&
        std::count(call.inputs.begin(), call.inputs.end(), cache) == 1) {
      inputs[call.outputs[0]] = state.input;
    }
  }
  return inputs;
}

void VerifyStates(const ProgramDef& program) {
  std::vector<bool> is_free_store(program.tensors.size());
  for (const Call& call : program.calls) {
    if (call.function == 0 && call.is_view()) is_free_store[call.outputs[0]] = true;
  }
  std::vector<bool> is_fed(program.inputs.size());
  for (const State& state : program.states) {
    if (state.input < 0 || state.input >= std::ssize(program.inputs) || is_fed[state.input] ||
        state.output < 0 || state.output >= std::ssize(program.outputs)) {
      ThrowInvalid("a state names a port that does not exist, or an input that is already fed");
    }
    is_fed[state.input] = true;
    if (!state.is_planned) continue;
    const TensorId stored = program.outputs[state.output].tensor;
    const TensorDef& before = program.tensors[program.inputs[state.input].tensor];
    const TensorDef& after = program.tensors[stored];
    if (!is_free_store[stored] || !before.shape.is_static() || after.shape != before.shape ||
        after.dtype != before.dtype || before.device != DeviceKind::kCpu ||
        after.device != DeviceKind::kCpu) {
      ThrowInvalid("the state '{}' is not stored with its own type and one fixed shape",
                   program.inputs[state.input].name);
    }
    is_free_store[stored] = false;
  }
}

}  // namespace lamina
