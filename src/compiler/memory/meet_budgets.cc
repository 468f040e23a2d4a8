#include "compiler/memory/meet_budgets.h"

#include <algorithm>
#include <limits>

#include "base/limits.h"
#include "compiler/cost/choose_kernels.h"
#include "compiler/memory/plan_memory.h"
#include "compiler/memory/plan_vm_memory.h"
#include "program/bounded/vm_account.h"
#include "program/plan/plan_account.h"
#include "program/plan/total_memory.h"

namespace lamina {
namespace {

constexpr int64_t kAnySize = std::numeric_limits<int64_t>::max();

// A static program gets a plan for the graph executor, and any other a plan for the VM.
double PlanEither(ProgramDef& program, bool is_static, const CompileOptions& options,
                  std::optional<int64_t> budget_bytes) {
  return (is_static ? PlanMemory : PlanVmMemory)(program, options, budget_bytes);
}

template <typename Program, typename Visit>
auto WithPlanOf(Program& program, const Visit& visit) {
  return program.plan ? visit(*program.plan) : visit(*program.vm_plan);
}

std::string CauseOfEitherArena(const ProgramDef& program) {
  return program.plan ? CauseOfArena(program) : CauseOfVmArena(program);
}

void CheckArenaBudget(ProgramDef& program, const CompileOptions& options) {
  const std::optional<int64_t> budget = options.memory_budget_bytes;
  if (!budget) return;
  const int64_t arena_bytes = WithPlanOf(program, [&](auto& plan) {
    plan.budget_bytes = budget;
    return plan.arena_bytes;
  });
  if (arena_bytes <= *budget) return;
  throw BudgetError(fmt::format(
      "no plan fits the memory budget of {}; the smallest arena found is {}, set by {}",
      FormatExactBytes(*budget), FormatExactBytes(arena_bytes), CauseOfEitherArena(program)));
}

int64_t MostConstantBytes(const ProgramDef& program, const CompileOptions& options) {
  if (options.prefers_size) return program.source_constant_bytes.value_or(0);
  return limits::GrownWeightBytes(ConstantBytes(program));
}

// Divides a total between the weights and the arena. Each share is met by its own solver, so this
// only has to try a few divisions.
class TotalSolver {
 public:
  TotalSolver(const ProgramDef& lowered, bool is_static, const CompileOptions& options)
      : lowered_(lowered),
        is_static_(is_static),
        options_(options),
        chooser_(lowered, options),
        budget_(*options.total_memory_bytes) {}

  ProgramDef Solve() const {
    Trial fastest = Try(kAnySize, kAnySize);
    if (Fits(fastest)) return Accept(std::move(fastest));
    Trial best = Smallest();
    if (!Fits(best)) ThrowOverTotal(best);

    const int64_t least_arena = best.total.arena_bytes;
    const int64_t most_arena = std::max(fastest.total.arena_bytes, least_arena);
    const int64_t others =
        fastest.total.total_bytes() - fastest.total.constant_bytes - fastest.total.arena_bytes;
    constexpr int kDivisions = 6;
    for (int division = 0; division <= kDivisions; ++division) {
      const int64_t arena = most_arena - (most_arena - least_arena) / kDivisions * division;
      Trial trial = TryWithin(budget_ - others - arena, others);
      if (Fits(trial) && trial.ns < best.ns) best = std::move(trial);
    }
    return Accept(std::move(best));
  }

 private:
  struct Trial {
    ProgramDef program;
    TotalMemory total;
    double ns = 0;
  };

  // It does not depend on the budget, so whoever asks for the size in the error gets it. The
  // smallest weights need room to be packed at run time, so somewhat larger ones can give a smaller
  // total.
  Trial Smallest() const {
    const int64_t least = chooser_.least_constant_bytes();
    Trial smallest = Try(least, 0);
    for (const int64_t percent : {2, 10, 25}) {
      Trial trial = Try(least + least / 100 * percent, 0);
      const auto rank = [&](const Trial& x) {
        return std::pair(!MeetsArenaBudget(x), x.total.total_bytes());
      };
      if (rank(trial) < rank(smallest)) smallest = std::move(trial);
    }
    return smallest;
  }

  bool MeetsArenaBudget(const Trial& trial) const {
    return trial.total.arena_bytes <= options_.memory_budget_bytes.value_or(kAnySize);
  }
  bool Fits(const Trial& trial) const {
    return trial.total.total_bytes() <= budget_ && MeetsArenaBudget(trial);
  }

  static TotalMemory TotalWhenFinished(ProgramDef program, const CompileOptions& options) {
    CompileOptions sizes_only = options;
    sizes_only.packed_sizes_only = true;
    const ProgramDef finished = Finish(std::move(program), sizes_only);
    return WithPlanOf(finished, [&](const auto& plan) { return PlannedTotal(finished, plan); });
  }

  Trial Try(int64_t constant_bytes, int64_t arena_bytes) const {
    Trial trial{lowered_};
    trial.ns = chooser_.ChooseWithin(
        trial.program, std::min(constant_bytes, MostConstantBytes(lowered_, options_)));
    trial.ns += PlanEither(trial.program, is_static_, options_,
                           std::min(arena_bytes, options_.memory_budget_bytes.value_or(kAnySize)));
    trial.total = TotalWhenFinished(trial.program, options_);
    return trial;
  }

  // The arena gets all that the weights leave. Strips add to Lamina's tables, hence the second try.
  Trial TryWithin(int64_t constant_bytes, int64_t others) const {
    Trial trial = Try(constant_bytes, kAnySize);
    int64_t arena_bytes = budget_ - others - trial.total.constant_bytes;
    for (int attempt = 0; attempt < 2 && trial.total.total_bytes() > budget_; ++attempt) {
      trial = Try(constant_bytes, std::max<int64_t>(arena_bytes, 0));
      arena_bytes = trial.total.arena_bytes - (trial.total.total_bytes() - budget_);
    }
    return trial;
  }

  ProgramDef Accept(Trial trial) const {
    WithPlanOf(trial.program, [this](auto& plan) {
      plan.budget_bytes = options_.memory_budget_bytes;
      plan.total_budget_bytes = budget_;
    });
    return std::move(trial.program);
  }

  [[noreturn]] void ThrowOverTotal(Trial& smallest) const {
    CheckArenaBudget(smallest.program, options_);
    const TotalMemory& total = smallest.total;
    std::string message = fmt::format(
        "nothing fits the total memory of {}; the smallest total found is {}: {}",
        FormatExactBytes(budget_), FormatExactBytes(total.total_bytes()), DescribeParts(total));
    if (total.constant_bytes > total.arena_bytes) {
      message +=
          fmt::format("; the largest weights are those of {}", HeaviestLayer(smallest.program));
    }
    if (total.arena_bytes > 0)
      message += fmt::format("; the arena is set by {}", CauseOfEitherArena(smallest.program));
    throw TotalBudgetError(message, total.total_bytes());
  }

  static std::string HeaviestLayer(const ProgramDef& program) {
    const std::vector<CallMemory> calls =
        program.plan ? AccountMemory(program, *program.plan).calls
                     : AccountVmMemory(program, *program.vm_plan).memory.calls;
    if (calls.empty()) return "the outputs";
    const auto heaviest =
        std::max_element(calls.begin(), calls.end(), [](const CallMemory& a, const CallMemory& b) {
          return a.constant_bytes < b.constant_bytes;
        });
    return fmt::format("layer '{}', {}", program.calls[heaviest - calls.begin()].provenance.name,
                       FormatBytes(heaviest->constant_bytes));
  }

  const ProgramDef& lowered_;
  bool is_static_;
  const CompileOptions& options_;
  KernelChooser chooser_;
  int64_t budget_;
};

}  // namespace

ProgramDef MeetBudgets(ProgramDef program, bool is_static, const CompileOptions& options) {
  if (options.total_memory_bytes) return TotalSolver(program, is_static, options).Solve();
  const KernelChooser chooser(program, options);
  if (options.prefers_size) {
    chooser.ChooseWithin(program, MostConstantBytes(program, options));
  } else {
    chooser.ChooseByWorth(program);
  }
  PlanEither(program, is_static, options, options.memory_budget_bytes);
  CheckArenaBudget(program, options);
  return program;
}

}  // namespace lamina
