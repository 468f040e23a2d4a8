#include "compiler/memory/plan_memory.h"

#include "compiler/memory/assign_storage.h"
#include "program/plan_account.h"
#include "program/plan_arena.h"

namespace lamina {

void PlanMemory(ProgramDef& program, const CompileOptions& options) {
  StaticPlan plan = AssignStorage(program, {}, options.threads);
  PackArena(program, plan);
  plan.budget_bytes = options.memory_budget_bytes;
  if (plan.budget_bytes && plan.arena_bytes > *plan.budget_bytes) {
    throw BudgetError(fmt::format("no plan fits the memory budget of {}; the smallest arena is {}",
                                  FormatBytes(*plan.budget_bytes), FormatBytes(plan.arena_bytes)));
  }
  program.plan = std::move(plan);
}

}  // namespace lamina
