#include "program/bounded/pack_vm_plan.h"

#include <algorithm>

#include "base/options/option_spelling.h"
#include "program/bounded/size_bounds.h"
#include "program/bounded/static_prefix.h"
#include "program/bounded/verify_vm_plan.h"
#include "program/bounded/vm_storage.h"
#include "program/plan/plan_arena.h"
#include "program/plan/total_memory.h"

namespace lamina {
namespace {

void SetWorkspaces(const SizeBounds& bounds, VmPlan& plan) {
  plan.workspaces.clear();
  for (const std::vector<int64_t>& sizes : bounds.workspace_bytes) {
    plan.workspaces.push_back({sizes.empty() ? 0 : sizes.front()});
  }
  if (!plan.prefix) return;
  std::fill_n(plan.workspaces.begin(), plan.prefix->calls, Slot());
  plan.workspaces[0].size_bytes = plan.prefix->plan.arena_bytes;
}

void PlaceBuffers(const VmStorage& storage, VmPlan& plan) {
  std::vector<Block> blocks;
  std::vector<Slot*> slots;
  for (const VmBuffer& buffer : storage.buffers) {
    const int64_t size = BufferBytes(plan, buffer);
    if (size == 0 || buffer.leaves_model) continue;
    blocks.push_back({.lower = buffer.lower, .upper = buffer.upper, .size = size});
    slots.push_back(&SlotOf(plan, buffer));
  }
  const Packing packing = Pack(blocks);
  for (size_t index = 0; index < slots.size(); ++index) {
    slots[index]->offset_bytes = packing.offsets[index];
  }
  plan.arena_bytes = packing.height;
  plan.output_bytes = 0;
  for (const VmBuffer& buffer : storage.buffers) {
    const int64_t size = BufferBytes(plan, buffer);
    if (size == 0 || !buffer.leaves_model) continue;
    SlotOf(plan, buffer).offset_bytes = CheckedAdd(plan.arena_bytes, plan.output_bytes);
    plan.output_bytes = CheckedAdd(plan.output_bytes, size);
  }
}

void CheckBudget(const ProgramDef& program, int threads, std::string_view what, int64_t bytes,
                 std::optional<int64_t> budget) {
  if (!budget || bytes <= *budget) return;
  const std::string asked = SpellOption("threads", std::to_string(threads));
  throw BudgetError(fmt::format(
      "with {} {} takes {} ({} bytes), over the program's budget of {} ({} bytes); run it with {}, "
      "or compile it with {}",
      asked, what, FormatBytes(bytes), bytes, FormatBytes(*budget), *budget,
      SpellOption("threads", std::to_string(program.vm_plan->threads)), asked));
}

}  // namespace

VmPlan PackVmPlan(const ProgramDef& program, const SizeBounds& bounds, int threads,
                  std::optional<StaticPrefix> prefix) {
  VmPlan plan{.threads = threads, .prefix = std::move(prefix)};
  for (const int64_t bytes : bounds.tensor_bytes) plan.tensors.push_back({bytes});
  for (const Port& output : program.outputs) plan.results.push_back(plan.tensors[output.tensor]);
  SetWorkspaces(bounds, plan);

  std::vector<InputSet> may_overwrite(program.calls.size());
  for (size_t id = 0; id < may_overwrite.size(); ++id) {
    const Call& call = program.calls[id];
    if (call.def == nullptr || call.def->bound != nullptr) continue;
    for (int index = 0; index < std::ssize(call.inputs); ++index) {
      if (!bounds.unlike_output[id].Has(index)) may_overwrite[id].Add(index);
    }
  }
  const VmStorage storage = TraceVmStorage(program, may_overwrite, plan.prefix_calls());
  plan.overwritten_inputs = storage.overwritten_inputs;
  PlaceBuffers(storage, plan);
  return plan;
}

VmPlan VmPlanForThreads(const ProgramDef& program, int threads) {
  VmPlan plan = *program.vm_plan;
  if (plan.prefix)
    plan.prefix->plan = PlanForThreads(PrefixProgram(program, *plan.prefix), threads);
  const bool prefix_fits =
      !plan.prefix || plan.prefix->plan.arena_bytes <= plan.workspaces[0].size_bytes;
  if (threads == plan.threads && prefix_fits) return plan;
  plan.threads = threads;
  try {
    SetWorkspaces(FindSizeBounds(program, threads, ChosenKernels(program)), plan);
  } catch (const Unbounded& unbounded) {
    ThrowInvalid("the program cannot be planned again for {}: {}",
                 SpellOption("threads", std::to_string(threads)), unbounded.reason);
  }
  PlaceBuffers(TraceVmStorage(program, plan), plan);
  CheckBudget(program, threads, "the arena", plan.arena_bytes, plan.budget_bytes);
  CheckBudget(program, threads, "the total", PlannedTotal(program, plan).total_bytes(),
              plan.total_budget_bytes);
  VerifyVmPlan(program, plan);
  return plan;
}

}  // namespace lamina
