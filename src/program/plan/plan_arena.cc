#include "program/plan/plan_arena.h"

#include <algorithm>

#include "base/options/option_spelling.h"
#include "planner/packing.h"
#include "program/plan/plan_lifetimes.h"
#include "program/plan/total_memory.h"
#include "program/verify/verify_plan.h"

namespace lamina {
namespace {

void DropWorkspaceBuffers(StaticPlan& plan) {
  std::vector<int32_t> new_index(plan.buffers.size(), -1);
  std::vector<Buffer> kept;
  for (Placement& placement : plan.placements) {
    if (placement.region != Region::kArena) continue;
    if (new_index[placement.index] < 0) {
      new_index[placement.index] = static_cast<int32_t>(kept.size());
      kept.push_back(std::move(plan.buffers[placement.index]));
    }
    placement.index = new_index[placement.index];
  }
  plan.buffers = std::move(kept);
}

// The steps of a chain take turns, so they share one workspace.
void AddWorkspaceBuffer(const ProgramDef& program, StaticPlan& plan, int32_t lower, int32_t upper) {
  Buffer buffer{.lower = lower, .upper = upper};
  for (int32_t step = lower; step < upper; ++step) {
    const Call& call = program.calls[plan.steps[step].call];
    const int64_t bytes = CallWorkspaceBytes(program, call, plan.threads_of(plan.steps[step]));
    plan.steps[step].workspace_buffer = bytes > 0 ? static_cast<int32_t>(plan.buffers.size()) : -1;
    if (bytes > buffer.size_bytes) {
      buffer.size_bytes = bytes;
      buffer.name = call.provenance.name + " (workspace)";
    }
  }
  if (buffer.size_bytes > 0) plan.buffers.push_back(std::move(buffer));
}

// A program from another release may hold less workspace than a kernel now wants. Its arena, and so
// its budget, still holds if those kernels make do with one thread.
bool FitStepsToWorkspace(const ProgramDef& program, StaticPlan& plan) {
  for (Step& step : plan.steps) {
    if (HasEnoughWorkspace(program, plan, step)) continue;
    step.single_threaded = true;
    if (!HasEnoughWorkspace(program, plan, step)) return false;
  }
  return true;
}

// The first release gave a small product one thread's workspace wherever the running processor was
// fast enough, whatever the target. Budgets that were met that way must still be.
void KeepSmallStepsOnOneThread(const ProgramDef& program, StaticPlan& plan) {
  for (Step& step : plan.steps) {
    const Call& call = program.calls[step.call];
    const int64_t alone = CallWorkspaceBytes(program, call, 1);
    if (CallWorkspaceBytes(program, call, plan.threads) <= alone) continue;
    KernelSetup fastest = SetupOf(program, call, plan.threads);
    fastest.target = Target::kX86V4;
    step.single_threaded =
        WorkspaceBytes(*call.variant, CallOperands(program, call).operation(), fastest) <= alone;
  }
}

// How the plan breaks a budget, if it does.
std::optional<std::string> BrokenBudget(const ProgramDef& program, const StaticPlan& plan) {
  const auto describe = [](std::string_view what, int64_t bytes, int64_t budget) {
    return fmt::format("{} takes {}, over the program's budget of {}", what,
                       FormatExactBytes(bytes), FormatExactBytes(budget));
  };
  if (plan.budget_bytes && plan.arena_bytes > *plan.budget_bytes) {
    return describe("the arena", plan.arena_bytes, *plan.budget_bytes);
  }
  if (!plan.total_budget_bytes) return std::nullopt;
  const int64_t total = PlannedTotal(program, plan).total_bytes();
  if (total <= *plan.total_budget_bytes) return std::nullopt;
  return describe("the total", total, *plan.total_budget_bytes);
}

}  // namespace

void PackArena(const ProgramDef& program, StaticPlan& plan) {
  DropWorkspaceBuffers(plan);
  auto chain = plan.chains.begin();
  for (int32_t step = 0; step < std::ssize(plan.steps);) {
    const bool chained = chain != plan.chains.end() && chain->first_step == step;
    const int32_t count = chained ? (chain++)->step_count : 1;
    AddWorkspaceBuffer(program, plan, step, step + count);
    step += count;
  }

  // Sizes are multiples of kAlignment, and so are all their sums.
  std::vector<Block> blocks;
  for (Buffer& buffer : plan.buffers) {
    buffer.size_bytes = RoundUp(buffer.size_bytes, kAlignment);
    blocks.push_back({.lower = buffer.lower, .upper = buffer.upper, .size = buffer.size_bytes});
  }
  const Packing packing = Pack(blocks);
  for (size_t index = 0; index < blocks.size(); ++index) {
    plan.buffers[index].offset_bytes = packing.offsets[index];
  }
  plan.arena_bytes = packing.height;
}

StaticPlan PlanForThreads(const ProgramDef& program, int threads) {
  if (!program.plan) ThrowInvalid("the program has no memory plan, because it is not static");
  StaticPlan plan = *program.plan;
  if (threads == plan.threads && FitStepsToWorkspace(program, plan)) return plan;
  const int planned_threads = std::exchange(plan.threads, threads);
  for (Step& step : plan.steps) step.single_threaded = false;
  PackArena(program, plan);
  if (BrokenBudget(program, plan)) {
    KeepSmallStepsOnOneThread(program, plan);
    PackArena(program, plan);
  }
  if (const std::optional<std::string> broken = BrokenBudget(program, plan)) {
    const std::string asked = SpellOption("threads", std::to_string(threads));
    const std::string remedy =
        threads == planned_threads
            ? "this release's kernels need more workspace, so compile it again"
            : fmt::format("run it with {}, or compile it with {}",
                          SpellOption("threads", std::to_string(planned_threads)), asked);
    throw BudgetError(fmt::format("with {} {}; {}", asked, *broken, remedy));
  }
  VerifyPlan(program, plan);
  return plan;
}

}  // namespace lamina
