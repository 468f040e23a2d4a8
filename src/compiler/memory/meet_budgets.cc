#include "compiler/memory/meet_budgets.h"

#include <algorithm>
#include <limits>

#include "base/limits.h"
#include "compiler/cost/choose_kernels.h"
#include "compiler/memory/plan_memory.h"
#include "program/plan/plan_account.h"
#include "program/plan/total_memory.h"

namespace lamina {
namespace {

constexpr int64_t kAnySize = std::numeric_limits<int64_t>::max();

void CheckArenaBudget(ProgramDef& program, const CompileOptions& options) {
  const std::optional<int64_t> budget = options.memory_budget_bytes;
  program.plan->budget_bytes = budget;
  if (!budget || program.plan->arena_bytes <= *budget) return;
  throw BudgetError(
      fmt::format("no plan fits the memory budget of {}; the smallest arena found is {}, set by {}",
                  FormatExactBytes(*budget), FormatExactBytes(program.plan->arena_bytes),
                  CauseOfArena(program)));
}

int64_t MostConstantBytes(const ProgramDef& program, const CompileOptions& options) {
  if (options.prefers_size) return program.source_constant_bytes.value_or(0);
  return limits::GrownWeightBytes(ConstantBytes(program));
}

// Divides a total between the weights and the arena. Each share is met by its own solver, so this
// only has to try a few divisions.
class TotalSolver {
 public:
  TotalSolver(const ProgramDef& lowered, const CompileOptions& options)
      : lowered_(lowered),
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
    return PlannedTotal(finished, *finished.plan);
  }

  Trial Try(int64_t constant_bytes, int64_t arena_bytes) const {
    Trial trial{lowered_};
    trial.ns = chooser_.ChooseWithin(
        trial.program, std::min(constant_bytes, MostConstantBytes(lowered_, options_)));
    trial.ns += PlanMemory(trial.program, options_,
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
    StaticPlan& plan = *trial.program.plan;
    plan.budget_bytes = options_.memory_budget_bytes;
    plan.total_budget_bytes = budget_;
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
      message += fmt::format("; the arena is set by {}", CauseOfArena(smallest.program));
    throw BudgetError(message);
  }

  static std::string HeaviestLayer(const ProgramDef& program) {
    const std::vector<CallMemory> calls = AccountMemory(program, *program.plan).calls;
    if (calls.empty()) return "the outputs";
    const auto heaviest =
        std::max_element(calls.begin(), calls.end(), [](const CallMemory& a, const CallMemory& b) {
          return a.constant_bytes < b.constant_bytes;
        });
    return fmt::format("layer '{}', {}", program.calls[heaviest - calls.begin()].provenance.name,
                       FormatBytes(heaviest->constant_bytes));
  }

  const ProgramDef& lowered_;
  const CompileOptions& options_;
  KernelChooser chooser_;
  int64_t budget_;
};

}  // namespace

ProgramDef MeetBudgets(ProgramDef program, bool is_static, const CompileOptions& options) {
  if (options.total_memory_bytes) return TotalSolver(program, options).Solve();
  const KernelChooser chooser(program, options);
  if (options.prefers_size) {
    chooser.ChooseWithin(program, MostConstantBytes(program, options));
  } else {
    chooser.ChooseByWorth(program);
  }
  if (!is_static) return program;
  PlanMemory(program, options, options.memory_budget_bytes);
  CheckArenaBudget(program, options);
  return program;
}

}  // namespace lamina
