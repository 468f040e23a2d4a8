#include "compiler/memory/plan_memory.h"

#include <algorithm>

#include "compiler/memory/tradeoffs.h"
#include "program/plan/plan_arena.h"
#include "program/plan/strips.h"

namespace lamina {
namespace {

// Estimates leave out alignment and packing waste, so meeting a budget can take a few attempts.
constexpr int kBudgetAttempts = 8;

struct ArrangedPlan {
  std::vector<KernelChoice> kernels;  // By call.
  StaticPlan plan;
  double extra_ns = 0;
};

std::vector<KernelChoice> SwapKernels(ProgramDef& program, std::vector<KernelChoice> kernels) {
  for (size_t call = 0; call < kernels.size(); ++call) {
    std::swap(program.calls[call].variant, kernels[call].variant);
    std::swap(program.calls[call].parameters, kernels[call].parameters);
  }
  return kernels;
}

class MemoryPlanner {
 public:
  MemoryPlanner(ProgramDef& program, const CompileOptions& options)
      : program_(program), costs_(options), plain_(Realize({})) {}

  const ArrangedPlan& plain() const { return plain_; }

  // With the chains that should pay for themselves, as long as the arena does not grow.
  ArrangedPlan PlanForSpeed() {
    Tradeoffs tradeoffs(program_, plain_.plan, costs_, Tradeoffs::Aim::kSpeed);
    const std::optional<Arrangement> arrangement = tradeoffs.Fastest(tradeoffs.plain_peak_bytes());
    if (!arrangement || arrangement->chains.empty()) return plain_;
    ArrangedPlan chained = Realize(*arrangement);
    return chained.plan.arena_bytes <= plain_.plan.arena_bytes ? chained : plain_;
  }

  // The fastest plan that fits, or else the smallest. That one does not depend on the budget, so a
  // user who asks for the size in the error message gets it.
  ArrangedPlan PlanForBudget(int64_t budget, ArrangedPlan smallest) {
    // Which parts are best nested depends on the peak, which chains are about to change.
    for (const NestingRule rule :
         {NestingRule::kIfPeakHolds, NestingRule::kAlways, NestingRule::kNever}) {
      const bool usual = rule == NestingRule::kIfPeakHolds;
      const StaticPlan plain = usual ? plain_.plan : Realize({}, rule).plan;
      if (!usual && plain.steps.size() == plain_.plan.steps.size()) continue;
      ArrangedPlan candidate = FitBudget(budget, plain, rule);
      if (candidate.plan.arena_bytes < smallest.plan.arena_bytes) smallest = std::move(candidate);
      if (smallest.plan.arena_bytes <= budget) break;
    }
    return smallest;
  }

 private:
  ArrangedPlan FitBudget(int64_t budget, const StaticPlan& plain, NestingRule rule) {
    Tradeoffs tradeoffs(program_, plain, costs_, Tradeoffs::Aim::kMemory);
    int64_t limit = budget;
    for (int attempt = 0; attempt < kBudgetAttempts; ++attempt) {
      const std::optional<Arrangement> arrangement = tradeoffs.Fastest(limit);
      if (!arrangement) break;
      ArrangedPlan candidate = Realize(*arrangement, rule);
      const int64_t excess = candidate.plan.arena_bytes - budget;
      if (excess <= 0) return candidate;
      limit = arrangement->peak_bytes - std::max<int64_t>(excess / kBudgetAttempts * attempt, 1);
    }
    return Realize(tradeoffs.Fastest(tradeoffs.least_peak_bytes()).value_or(Arrangement{}), rule);
  }

  // It leaves the program as it was.
  ArrangedPlan Realize(Arrangement arrangement, NestingRule rule = NestingRule::kIfPeakHolds) {
    std::erase_if(arrangement.chains, [&](const ChainChoice& chain) {
      return !ScheduleStrips(program_, std::span(program_.calls).subspan(chain.first, chain.count),
                             chain.strip_rows);
    });
    std::vector<KernelChoice> original = SwapKernels(program_, std::move(arrangement.kernels));
    StaticPlan plan = AssignStorage(program_, arrangement.chains, costs_.threads(), rule);
    PackArena(program_, plan);
    return {SwapKernels(program_, std::move(original)), std::move(plan), arrangement.extra_ns};
  }

  ProgramDef& program_;
  CostModel costs_;
  ArrangedPlan plain_;
};

}  // namespace

std::string CauseOfArena(const ProgramDef& program) {
  const StaticPlan& plan = *program.plan;
  const MemoryAccount account = AccountMemory(program, plan);
  const int32_t chain = account.calls[account.peak_call].chain;
  std::string cause = fmt::format("layer '{}'", program.calls[account.peak_call].provenance.name);
  if (chain >= 0) {
    const CallId last = account.peak_call + plan.chains[chain].step_count - 1;
    cause += fmt::format(" and those that run in strips with it, up to '{}'",
                         program.calls[last].provenance.name);
  }
  const auto has_workspace = [](const CallMemory& call) { return call.workspace_bytes > 0; };
  if (plan.threads > 1 && std::any_of(account.calls.begin(), account.calls.end(), has_workspace)) {
    cause += fmt::format("; that is for {} threads, and fewer need less workspace", plan.threads);
  }
  return cause;
}

double PlanMemory(ProgramDef& program, const CompileOptions& options,
                  std::optional<int64_t> budget_bytes) {
  MemoryPlanner planner(program, options);
  ArrangedPlan chosen = options.reference_kernels ? planner.plain() : planner.PlanForSpeed();
  if (budget_bytes && chosen.plan.arena_bytes > *budget_bytes) {
    chosen = planner.PlanForBudget(*budget_bytes, std::move(chosen));
  }
  SwapKernels(program, std::move(chosen.kernels));
  program.plan = std::move(chosen.plan);
  return chosen.extra_ns;
}

}  // namespace lamina
