#include "program/plan/plan_account.h"

#include <algorithm>

#include "program/plan/plan_lifetimes.h"
#include "program/plan/total_memory.h"
#include "program/state.h"

namespace lamina {
namespace {

void AccountOperands(const ProgramDef& program, const Call& call, CallMemory& memory) {
  std::vector<TensorId> operands = call.inputs;
  operands.insert(operands.end(), call.outputs.begin(), call.outputs.end());
  std::sort(operands.begin(), operands.end());
  operands.erase(std::unique(operands.begin(), operands.end()), operands.end());
  for (const TensorId id : operands) {
    if (id == kNoTensor) continue;
    const TensorDef& tensor = program.tensors[id];
    if (tensor.is_constant) {
      memory.constant_bytes = CheckedAdd(memory.constant_bytes, std::ssize(tensor.data.bytes));
    } else {
      memory.io_bytes = CheckedAdd(memory.io_bytes, TensorBytes(tensor));
    }
  }
}

// A tensor that is listed twice exists once.
int64_t PortBytes(const ProgramDef& program, const std::vector<Port>& ports) {
  std::vector<bool> counted(program.tensors.size());
  int64_t bytes = 0;
  for (const Port& port : ports) {
    if (!counted[port.tensor]) bytes = CheckedAdd(bytes, TensorBytes(program.tensors[port.tensor]));
    counted[port.tensor] = true;
  }
  return bytes;
}

void AccountTotals(const ProgramDef& program, const StaticPlan& plan, MemoryAccount& account) {
  account.threads = plan.threads;
  account.arena_bytes = plan.arena_bytes;
  account.input_bytes = PortBytes(program, program.inputs) - StateBytes(program);
  account.output_bytes = PortBytes(program, program.outputs) - StateBytes(program);
  account.io_bytes = CheckedAdd(account.input_bytes, account.output_bytes);
  account.constant_bytes = ConstantBytes(program);
  for (const Texture& texture : plan.textures) {
    account.texture_bytes = CheckedAdd(account.texture_bytes, TextureBytes(texture));
  }
}

void AccountCalls(const ProgramDef& program, const StaticPlan& plan, MemoryAccount& account) {
  std::vector<int64_t> arriving(plan.steps.size() + 1);
  std::vector<int64_t> leaving(plan.steps.size() + 1);
  for (const Buffer& buffer : plan.buffers) {
    arriving[buffer.lower] = CheckedAdd(arriving[buffer.lower], buffer.size_bytes);
    leaving[buffer.upper] = CheckedAdd(leaving[buffer.upper], buffer.size_bytes);
  }
  account.calls.resize(program.calls.size());
  int32_t step = 0;
  int64_t carried = 0;  // From one step to the next.
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    const Call& call = program.calls[id];
    CallMemory& memory = account.calls[id];
    AccountOperands(program, call, memory);
    memory.step = step;
    memory.is_alias = step == std::ssize(plan.steps) || plan.steps[step].call != id;
    memory.live_bytes = carried;
    if (memory.is_alias) continue;
    memory.workspace_bytes = CallWorkspaceBytes(program, call, plan.threads_of(plan.steps[step]));
    memory.live_bytes = CheckedAdd(carried, arriving[step]);
    if (account.peak_step < 0 || memory.live_bytes > account.lower_bound_bytes) {
      account.lower_bound_bytes = memory.live_bytes;
      account.peak_step = step;
      account.peak_call = id;
    }
    carried = memory.live_bytes - leaving[++step];
  }
  for (int32_t index = 0; index < std::ssize(plan.chains); ++index) {
    const Chain& chain = plan.chains[index];
    for (int32_t stage = 0; stage < chain.step_count; ++stage) {
      account.calls[plan.steps[chain.first_step + stage].call].chain = index;
    }
  }
}

void AccountPeak(const ProgramDef& program, const StaticPlan& plan, MemoryAccount& account) {
  for (int32_t index = 0; index < std::ssize(plan.buffers); ++index) {
    const Buffer& buffer = plan.buffers[index];
    if (buffer.lower <= account.peak_step && account.peak_step < buffer.upper) {
      account.peak_buffers.push_back(index);
    }
  }
  std::stable_sort(account.peak_buffers.begin(), account.peak_buffers.end(),
                   [&](int32_t a, int32_t b) {
                     return plan.buffers[a].size_bytes > plan.buffers[b].size_bytes;
                   });
  if (account.peak_call < 0) return;
  const int32_t chain = account.calls[account.peak_call].chain;
  const CallId first =
      chain < 0 ? account.peak_call : plan.steps[plan.chains[chain].first_step].call;
  const CallId last = chain < 0 ? first : first + plan.chains[chain].step_count - 1;
  const std::vector<Lifetime> lifetimes = TensorLifetimes(program);
  for (const int32_t buffer : account.peak_buffers) {
    for (const TensorId id : account.buffer_tensors[buffer]) {
      if (lifetimes[id].producer <= last && lifetimes[id].last_use >= first) {
        account.peak_tensors.push_back(id);
      }
    }
  }
}

}  // namespace

MemoryAccount AccountMemory(const ProgramDef& program, const StaticPlan& plan) {
  MemoryAccount account;
  AccountTotals(program, plan, account);
  AccountCalls(program, plan, account);
  account.buffer_tensors.resize(plan.buffers.size());
  for (TensorId id = 0; id < std::ssize(plan.placements); ++id) {
    const Placement& placement = plan.placements[id];
    if (placement.region == Region::kArena) account.buffer_tensors[placement.index].push_back(id);
  }
  AccountPeak(program, plan, account);
  return account;
}

int64_t TextureBytes(const Texture& texture) {
  return CheckedMul(CheckedMul(texture.width, texture.height), texture.half ? 8 : 16);
}

}  // namespace lamina
