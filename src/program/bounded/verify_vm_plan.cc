#include "program/bounded/verify_vm_plan.h"

#include <algorithm>

#include "planner/check_packing.h"
#include "program/bounded/static_prefix.h"
#include "program/bounded/vm_storage.h"
#include "program/verify/verify.h"

namespace lamina {
namespace {

void VerifyVmPlanFields(const ProgramDef& program, const VmPlan& plan) {
  if (program.plan || program.device != DeviceKind::kCpu) {
    ThrowInvalid("only a program for the VM on a CPU can have one");
  }
  if (plan.threads < 1 || plan.threads > kMaxThreads) ThrowInvalid("its thread count is invalid");
  if (plan.tensors.size() != program.tensors.size() ||
      plan.workspaces.size() != program.calls.size() ||
      plan.overwritten_inputs.size() != program.calls.size() ||
      plan.results.size() != program.outputs.size()) {
    ThrowInvalid("it is for another program");
  }
  if (plan.arena_bytes < 0 || plan.output_bytes < 0 || plan.arena_bytes % kAlignment != 0) {
    ThrowInvalid("its size is invalid");
  }
  if (plan.arena_bytes > plan.budget_bytes.value_or(plan.arena_bytes)) {
    ThrowInvalid("its arena is over its budget");
  }
}

void VerifyPrefix(const ProgramDef& program, const VmPlan& plan) {
  const StaticPrefix& prefix = *plan.prefix;
  if (prefix.calls < 1 || prefix.calls > StaticCallCount(program)) {
    ThrowInvalid("it leaves calls that are not static to the graph executor");
  }
  const std::shared_ptr<const VerifiedProgram> part = Verify(PrefixProgram(program, prefix));
  bool has_room = prefix.plan.arena_bytes <= plan.workspaces[0].size_bytes;
  for (const Port& output : part->def().outputs) {
    const int64_t size = DeclaredView(program, output.tensor).size_bytes();
    has_room = has_room && size <= plan.tensors[output.tensor].size_bytes;
  }
  if (!has_room) ThrowInvalid("it has too little room for its static calls");
}

}  // namespace

void VerifyRanges(const ProgramDef& program) {
  for (const Port& port : program.inputs) {
    if (port.ranges.empty()) continue;
    const auto is_valid = [](DimRange range) {
      return 0 <= range.least && range.least <= range.most;
    };
    if (std::ssize(port.ranges) != program.tensors[port.tensor].shape.rank() ||
        !std::all_of(port.ranges.begin(), port.ranges.end(), is_valid)) {
      ThrowInvalid("the ranges of input '{}' do not fit its shape", port.name);
    }
  }
  for (const Port& port : program.outputs) {
    if (!port.ranges.empty()) ThrowInvalid("output '{}' has ranges", port.name);
  }
}

void VerifyVmPlan(const ProgramDef& program, const VmPlan& plan) try {
  VerifyVmPlanFields(program, plan);
  if (plan.prefix) VerifyPrefix(program, plan);
  int64_t placed = 0;
  for (const std::vector<Slot>* slots : {&plan.tensors, &plan.workspaces, &plan.results}) {
    for (const Slot& slot : *slots) {
      if (slot.size_bytes < 0) ThrowInvalid("a size is negative");
      placed += slot.offset_bytes != Slot::kNowhere ? 1 : 0;
    }
  }
  const VmStorage storage = TraceVmStorage(program, plan);
  if (storage.overwritten_inputs != plan.overwritten_inputs) {
    ThrowInvalid("a call overwrites an input that it may not");
  }

  std::vector<Block> blocks;
  std::vector<int64_t> offsets;
  std::vector<const VmBuffer*> buffers;
  for (const VmBuffer& buffer : storage.buffers) {
    const int64_t size = BufferBytes(plan, buffer);
    if (size == 0) continue;
    const int64_t offset = SlotOf(plan, buffer).offset_bytes;
    if (buffer.leaves_model ? offset < plan.arena_bytes : offset > plan.arena_bytes - size) {
      ThrowInvalid("'{}' is on the wrong side of the arena's end", BufferName(program, buffer));
    }
    const int64_t upper = buffer.leaves_model ? std::ssize(storage.steps) + 1 : buffer.upper;
    blocks.push_back({buffer.lower, upper, size, kAlignment});
    offsets.push_back(offset);
    buffers.push_back(&buffer);
  }
  CheckPacking(blocks, offsets, CheckedAdd(plan.arena_bytes, plan.output_bytes),
               [&](size_t block) { return BufferName(program, *buffers[block]); });
  if (placed != std::ssize(blocks)) ThrowInvalid("it places something that takes no memory");
} catch (const Error& error) {
  RethrowWithContext(error, "the VM's memory plan");
}

}  // namespace lamina
