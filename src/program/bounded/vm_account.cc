#include "program/bounded/vm_account.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "program/bounded/static_prefix.h"
#include "program/bounded/vm_storage.h"
#include "program/plan/total_memory.h"
#include "program/state.h"

namespace lamina {
namespace {

CallMemory OperandMemory(const ProgramDef& program, const VmPlan& plan, CallId id) {
  const Call& call = program.calls[id];
  CallMemory memory{.workspace_bytes = plan.workspaces[id].size_bytes};
  std::set<TensorId> operands(call.inputs.begin(), call.inputs.end());
  operands.insert(call.outputs.begin(), call.outputs.end());
  operands.erase(kNoTensor);
  for (const TensorId operand : operands) {
    memory.constant_bytes += std::ssize(program.tensors[operand].data.bytes);
    memory.io_bytes = CheckedAdd(memory.io_bytes, plan.tensors[operand].size_bytes);
  }
  return memory;
}

void DescribeVmPeak(const VmStorage& storage, VmAccount& account) {
  MemoryAccount& memory = account.memory;
  const auto spans_peak = [&](const auto& life) {
    return life.lower <= memory.peak_step && memory.peak_step < life.upper;
  };
  for (int32_t index = 0; index < std::ssize(account.buffers); ++index) {
    if (spans_peak(account.buffers[index])) memory.peak_buffers.push_back(index);
  }
  std::stable_sort(memory.peak_buffers.begin(), memory.peak_buffers.end(), [&](int a, int b) {
    return account.buffers[a].size_bytes > account.buffers[b].size_bytes;
  });
  for (const int32_t buffer : memory.peak_buffers) {
    for (const TensorId id : memory.buffer_tensors[buffer]) {
      if (spans_peak(storage.tensor_steps[id])) memory.peak_tensors.push_back(id);
    }
  }
}

// The calls of the prefix hold parts of one buffer, which is the first.
void DescribePrefix(const ProgramDef& program, const StaticPrefix& prefix, VmAccount& account) {
  const MemoryAccount inner = AccountMemory(PrefixProgram(program, prefix), prefix.plan);
  MemoryAccount& memory = account.memory;
  for (CallId id = 0; id < prefix.calls; ++id) {
    const int64_t handed_over = memory.calls[id].live_bytes - inner.arena_bytes;
    memory.calls[id] = inner.calls[id];
    memory.calls[id].step = id;
    memory.calls[id].live_bytes += handed_over;
  }
  if (memory.peak_call == 0 && inner.peak_call >= 0) memory.peak_call = inner.peak_call;
  if (inner.arena_bytes > 0) account.buffers[0].name = "the arena of the static layers";
}

}  // namespace

int64_t VmIoBytes(const ProgramDef& program, const VmPlan& plan) {
  int64_t bytes = plan.output_bytes;
  for (const Port& input : program.inputs) {
    bytes = CheckedAdd(bytes, plan.tensors[input.tensor].size_bytes);
  }
  return bytes - StateBytes(program);
}

VmAccount AccountVmMemory(const ProgramDef& program, const VmPlan& plan) {
  const VmStorage storage = TraceVmStorage(program, plan);
  VmAccount account;
  MemoryAccount& memory = account.memory;
  memory.threads = plan.threads;
  memory.arena_bytes = plan.arena_bytes;
  memory.constant_bytes = ConstantBytes(program);
  memory.io_bytes = VmIoBytes(program, plan);
  memory.output_bytes = plan.output_bytes;
  memory.input_bytes = memory.io_bytes - plan.output_bytes;

  std::vector<int64_t> live(storage.steps.size() + 2);
  for (const VmBuffer& buffer : storage.buffers) {
    const int64_t size = BufferBytes(plan, buffer);
    if (size == 0 || buffer.leaves_model) continue;
    account.buffers.push_back({BufferName(program, buffer), buffer.lower, buffer.upper, size,
                               SlotOf(plan, buffer).offset_bytes});
    memory.buffer_tensors.push_back(buffer.tensors);
    live[buffer.lower] += size;
    live[buffer.upper] -= size;
  }
  std::partial_sum(live.begin(), live.end(), live.begin());

  memory.calls.resize(program.calls.size());
  for (int32_t step = 0; step < std::ssize(storage.steps); ++step) {
    const CallId id = storage.steps[step];
    memory.calls[id] = OperandMemory(program, plan, id);
    memory.calls[id].step = step;
    memory.calls[id].live_bytes = live[step];
    if (memory.peak_step >= 0 && live[step] <= memory.lower_bound_bytes) continue;
    memory.lower_bound_bytes = live[step];
    memory.peak_step = step;
    memory.peak_call = id;
  }
  for (const auto [lower, upper] : storage.function_steps) {
    account.function_peak_bytes.push_back(
        *std::max_element(live.begin() + lower, live.begin() + std::max(upper, lower + 1)));
  }
  DescribeVmPeak(storage, account);
  if (plan.prefix) DescribePrefix(program, *plan.prefix, account);
  return account;
}

}  // namespace lamina
