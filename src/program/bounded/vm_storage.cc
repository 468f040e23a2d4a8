#include "program/bounded/vm_storage.h"

#include <algorithm>
#include <utility>

#include "program/bounded/static_prefix.h"
#include "program/bytecode/control.h"
#include "program/state.h"

namespace lamina {
namespace {

// Branches that each may pass on what earlier ones made take quadratic work.
constexpr int64_t kMostSharings = 20'000'000;

class StorageTracer {
 public:
  StorageTracer(const ProgramDef& program, std::span<const InputSet> may_overwrite)
      : program_(program),
        may_overwrite_(may_overwrite),
        stored_in_(StoredInInputs(program)),
        appended_in_(AppendedInInputs(program)),
        homes_(program.tensors.size()) {
    storage_.overwritten_inputs.resize(program.calls.size(), -1);
    storage_.tensor_steps.resize(program.tensors.size());
    storage_.function_steps.resize(program.functions.size());
    for (size_t id = 0; id < homes_.size(); ++id) {
      homes_[id].is_borrowed = program.tensors[id].is_constant;
    }
    for (const Port& input : program.inputs) homes_[input.tensor].is_borrowed = true;
  }

  VmStorage Trace(int32_t prefix_calls) {
    TraceFunction(0, prefix_calls > 0 ? TracePrefix(prefix_calls) : 0);
    storage_.function_steps[0].lower = 0;
    for (int32_t index = 0; index < std::ssize(program_.outputs); ++index) {
      const TensorId output = program_.outputs[index].tensor;
      for (const int32_t buffer : homes_[output].buffers) {
        storage_.buffers[buffer].leaves_model = true;
      }
      if (homes_[output].is_borrowed && !program_.tensors[output].is_constant) {
        storage_.buffers[NewBuffer(VmBuffer::Kind::kResult, index)].leaves_model = true;
      }
    }
    ReleaseResults(0);
    return std::move(storage_);
  }

 private:
  // Where a tensor may lie.
  struct Home {
    std::vector<int32_t> buffers;
    bool is_borrowed = false;  // In a model input or a constant.
    FunctionId function = -1;  // The one that holds it now.
  };

  int32_t step() const { return std::max(end() - 1, 0); }
  int32_t end() const { return static_cast<int32_t>(storage_.steps.size()); }

  int32_t NewBuffer(VmBuffer::Kind kind, int32_t owner) {
    storage_.buffers.push_back({kind, owner, step(), step() + 1});
    holders_.push_back(0);
    return static_cast<int32_t>(holders_.size() - 1);
  }

  void Hold(TensorId id, int32_t buffer) {
    if (++sharings_ > kMostSharings) ThrowOverLimit("too many branches share their tensors");
    std::vector<TensorId>& tensors = storage_.buffers[buffer].tensors;
    if (!tensors.empty() && tensors.back() == id) return;
    tensors.push_back(id);
    homes_[id].buffers.push_back(buffer);
    ++holders_[buffer];
  }

  void Share(TensorId to, TensorId from) {
    homes_[to].is_borrowed = homes_[to].is_borrowed || homes_[from].is_borrowed;
    for (const int32_t buffer : homes_[from].buffers) Hold(to, buffer);
  }

  void Define(TensorId id, FunctionId function) {
    homes_[id].function = function;
    storage_.tensor_steps[id].lower = step();
  }

  void ReleaseBuffer(int32_t buffer) {
    --holders_[buffer];
    storage_.buffers[buffer].upper = step() + 1;
  }

  void Release(TensorId id) {
    homes_[id].function = -1;
    storage_.tensor_steps[id].upper = step() + 1;
    for (const int32_t buffer : homes_[id].buffers) ReleaseBuffer(buffer);
  }

  void ReleaseResults(FunctionId function) {
    for (const TensorId result : program_.functions[function].results()) {
      if (homes_[result].function == function) Release(result);
    }
  }

  // Gives the position at which the VM goes on.
  size_t TracePrefix(int32_t calls) {
    const Handover handover = FindHandover(program_, calls);
    storage_.buffers[NewBuffer(VmBuffer::Kind::kWorkspace, 0)].upper = calls;
    for (const TensorId id : handover.tensors) {
      Define(id, 0);
      Hold(id, NewBuffer(VmBuffer::Kind::kTensor, id));
    }
    for (CallId call = 0; call < calls; ++call) storage_.steps.push_back(call);
    return handover.position;
  }

  void TraceFunction(FunctionId id, size_t start = 0) {
    const Function& function = program_.functions[id];
    storage_.function_steps[id].lower = step();
    for (const TensorId parameter : function.parameters) Define(parameter, id);
    // Instructions come in the fixed groups that bytecode.h lists.
    for (const Instruction* at = &function.code[start]; at->opcode != Opcode::kReturn; ++at) {
      if (at->opcode == Opcode::kFree) {
        for (const TensorId tensor : at->operands) Release(tensor);
        continue;
      }
      const CallId call = at->operands[0];
      storage_.steps.push_back(call);
      for (const TensorId output : program_.calls[call].outputs) Define(output, id);
      at += TraceGroup(at);
    }
    storage_.function_steps[id].upper = end();
  }

  // Gives how many more instructions the group has.
  int TraceGroup(const Instruction* first) {
    const CallId id = first->operands[0];
    const Call& call = program_.calls[id];
    if (first->opcode == Opcode::kBranch) {
      TraceCall(call, first[1].operands[1]);
      TraceCall(call, first[3].operands[1]);
      return 3;
    }
    if (first->opcode == Opcode::kLoopBegin) {
      TraceLoop(call, first[2].operands[1]);
      return 4;
    }
    if (first->opcode == Opcode::kCall) {
      TraceCall(call, first->operands[1]);
      return 0;
    }
    if (call.is_view()) {
      // A store copies its value into the state.
      if (stored_in_[call.outputs[0]] < 0) Share(call.outputs[0], call.inputs[0]);
      return 1;
    }
    TraceKernel(id, first[3]);
    return 2;
  }

  void TraceKernel(CallId id, const Instruction& next) {
    const Call& call = program_.calls[id];
    int32_t& overwritten = storage_.overwritten_inputs[id];
    for (int index = 0; index < std::ssize(call.inputs) && overwritten < 0; ++index) {
      if (CanOverwrite(id, call.inputs[index], next)) overwritten = index;
    }
    for (const TensorId output : call.outputs) {
      if (appended_in_[output] >= 0) {
        Share(output, call.inputs[0]);
      } else if (output == call.outputs[0] && overwritten >= 0) {
        Share(output, call.inputs[overwritten]);
      } else {
        Hold(output, NewBuffer(VmBuffer::Kind::kTensor, output));
      }
    }
    NewBuffer(VmBuffer::Kind::kWorkspace, id);
  }

  bool CanOverwrite(CallId id, TensorId input, const Instruction& next) const {
    const Call& call = program_.calls[id];
    if (input == kNoTensor || call.outputs.empty() || may_overwrite_[id].empty()) return false;
    for (int index = 0; index < std::ssize(call.inputs); ++index) {
      if (call.inputs[index] != input) continue;
      if (!may_overwrite_[id].Has(index) || !call.variant->in_place_inputs.Has(index)) return false;
    }
    const Home& home = homes_[input];
    const bool is_last_use = next.opcode == Opcode::kFree &&
                             std::count(next.operands.begin(), next.operands.end(), input) > 0;
    return is_last_use && !home.is_borrowed && home.buffers.size() == 1 &&
           holders_[home.buffers[0]] == 1;
  }

  void TraceCall(const Call& call, FunctionId callee) {
    const Function& function = program_.functions[callee];
    for (size_t index = 0; index < function.parameters.size(); ++index) {
      Share(function.parameters[index], call.inputs[index]);
    }
    TraceFunction(callee);
    for (size_t index = 0; index < call.outputs.size(); ++index) {
      Share(call.outputs[index], function.results()[index]);
    }
    ReleaseResults(callee);
  }

  // Each trip's results are copied to buffers of the loop's own, so the body holds nothing between
  // trips.
  void TraceLoop(const Call& call, FunctionId body) {
    const LoopSignature signature = ReadLoopSignature(call);
    std::vector<int32_t> own;
    const auto add_own = [&](VmBuffer::Kind kind, TensorId owner) {
      own.push_back(NewBuffer(kind, owner));
      ++holders_[own.back()];
      Hold(owner, own.back());
    };
    auto parameter = program_.functions[body].parameters.begin();
    auto input = call.inputs.begin() + signature.first_carried_input();
    auto output = call.outputs.begin();
    for (int counter = 0; counter < signature.first_carried_input(); ++counter) {
      add_own(VmBuffer::Kind::kTensor, *parameter++);
    }
    for (int index = 0; index < signature.carried; ++index, ++parameter) {
      add_own(VmBuffer::Kind::kCarried, *parameter);
      Share(*parameter, *input++);
      Share(*output++, *parameter);
    }
    for (const ScanAxis& scan : signature.scanned) {
      if (scan.axis != 0) add_own(VmBuffer::Kind::kTensor, *parameter);
      Share(*parameter++, *input++);
    }
    while (output != call.outputs.end()) add_own(VmBuffer::Kind::kTensor, *output++);
    TraceFunction(body);
    ReleaseResults(body);
    for (const int32_t buffer : own) ReleaseBuffer(buffer);
  }

  const ProgramDef& program_;
  std::span<const InputSet> may_overwrite_;
  std::vector<int32_t> stored_in_;
  std::vector<int32_t> appended_in_;
  VmStorage storage_;
  std::vector<Home> homes_;       // By TensorId.
  std::vector<int64_t> holders_;  // By buffer.
  int64_t sharings_ = 0;
};

}  // namespace

VmStorage TraceVmStorage(const ProgramDef& program, std::span<const InputSet> may_overwrite,
                         int32_t prefix_calls) {
  return StorageTracer(program, may_overwrite).Trace(prefix_calls);
}

VmStorage TraceVmStorage(const ProgramDef& program, const VmPlan& plan) {
  std::vector<InputSet> may_overwrite(program.calls.size());
  for (size_t id = 0; id < may_overwrite.size(); ++id) {
    const std::vector<TensorId>& inputs = program.calls[id].inputs;
    const int32_t overwritten = plan.overwritten_inputs[id];
    if (overwritten < 0 || overwritten >= std::ssize(inputs)) continue;
    if (program.calls[id].variant == nullptr) continue;
    for (int index = 0; index < std::ssize(inputs); ++index) {
      if (inputs[index] == inputs[overwritten]) may_overwrite[id].Add(index);
    }
  }
  return TraceVmStorage(program, may_overwrite, plan.prefix_calls());
}

Slot& SlotOf(VmPlan& plan, const VmBuffer& buffer) {
  return const_cast<Slot&>(SlotOf(std::as_const(plan), buffer));
}

const Slot& SlotOf(const VmPlan& plan, const VmBuffer& buffer) {
  if (buffer.kind == VmBuffer::Kind::kWorkspace) return plan.workspaces[buffer.owner];
  return (buffer.kind == VmBuffer::Kind::kResult ? plan.results : plan.tensors)[buffer.owner];
}

int64_t BufferBytes(const VmPlan& plan, const VmBuffer& buffer) {
  const int64_t bytes = RoundUp(SlotOf(plan, buffer).size_bytes, kAlignment);
  return buffer.kind == VmBuffer::Kind::kCarried ? CheckedMul(bytes, 2) : bytes;
}

std::string BufferName(const ProgramDef& program, const VmBuffer& buffer) {
  if (buffer.kind == VmBuffer::Kind::kResult) return program.outputs[buffer.owner].name;
  if (buffer.kind != VmBuffer::Kind::kWorkspace) return program.tensors[buffer.owner].name;
  return program.calls[buffer.owner].provenance.name + " (workspace)";
}

}  // namespace lamina
