#include "tune/tune.h"

#include "base/error.h"
#include "base/options/parse.h"
#include "session/program_impl.h"
#include "text/text.h"
#include "tune/race.h"
#include "tune/time_kernels.h"

namespace lamina {
namespace {

std::optional<ProgramDef> PlanWithinBudgets(const LoweredProgram& lowered,
                                            const CompileOptions& options) {
  try {
    return ChooseAndPlan(lowered, options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kOverLimit) throw;
    return std::nullopt;
  }
}

int64_t ChangedCalls(const ProgramDef& before, const ProgramDef& after) {
  int64_t changed = 0;
  for (size_t id = 0; id < before.calls.size(); ++id) {
    const Call& call = before.calls[id];
    changed +=
        call.variant != after.calls[id].variant || call.parameters != after.calls[id].parameters;
  }
  return changed;
}

// Tells apart programs that would take different times.
std::string ProgramKey(const ProgramDef& planned) {
  std::string calls;
  for (const Call& call : planned.calls) {
    if (call.variant == nullptr) continue;
    calls += SignatureOf(CallOperands(planned, call).operation()) +
             ChoiceText({call.variant, call.parameters});
  }
  return fmt::format("{:x} {} {}", std::hash<std::string>()(calls), ExecutorName(planned.executor),
                     planned.plan ? planned.plan->arena_bytes : 0);
}

class Tuner {
 public:
  Tuner(const LoweredProgram& lowered, CompileOptions options, const Machine& machine,
        const Control& control)
      : lowered_(lowered), options_(std::move(options)), device_(machine, options_, control) {
    options_.packed_sizes_only = false;
  }

  Tuning Run() {
    const std::optional<ProgramDef> untuned = PlanWithinBudgets(lowered_, options_);
    if (!untuned) return {.summary = "nothing was tuned, since the budget leaves no choice"};
    Contests contests = FindContests(lowered_.program, options_);
    Tuning tuning{.summary = "no layer has kernels to choose among that can be timed"};
    if (!contests.list.empty()) {
      is_all_cached_ = TimeContests(lowered_.program, contests.list, options_, device_) == 0;
      options_.measured_times = TableOfTimes(lowered_.program, contests.list, options_.threads);
      tuning = Judge(*untuned);
      if (is_all_cached_) tuning.summary += " (from the cache)";
    }
    if (contests.untimed_calls > 0) {
      tuning.summary +=
          fmt::format("; {} whose sizes are known only at run time kept the usual kernel",
                      Plural(contests.untimed_calls, "layer"));
    }
    if (options_.device != DeviceKind::kCpu) tuning.summary += "; the GPU's kernels are not tuned";
    return tuning;
  }

 private:
  Tuning Judge(const ProgramDef& untuned) {
    constexpr std::string_view kKept = "tuning kept the usual kernels";
    const std::optional<ProgramDef> tuned = PlanWithinBudgets(lowered_, options_);
    const int64_t changed = tuned ? ChangedCalls(untuned, *tuned) : 0;
    if (changed == 0)
      return {.summary = fmt::format("{}, since no other is clearly better", kKept)};
    try {
      const RaceResult result = CachedRace(untuned, *tuned);
      if (!result.is_clear_win) {
        return {.summary =
                    fmt::format("{}, since others did not make the whole model faster", kKept)};
      }
      return {options_.measured_times,
              fmt::format("tuning changed {}, which saves {} of the time",
                          Plural(changed, "kernel"), FormatPercent(1 - result.ratio))};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalid) throw;
      return {.summary = fmt::format("{}, since the whole model cannot be timed on seeded data: {}",
                                     kKept, error.what())};
    }
  }

  RaceResult CachedRace(const ProgramDef& untuned, const ProgramDef& tuned) {
    const CacheEntry entry = device_.Cached(ProgramKey(untuned) + " against " + ProgramKey(tuned));
    if (const std::optional<double> ratio = ParseAmount(entry.Load())) return {*ratio, *ratio < 1};
    is_all_cached_ = false;
    const RaceResult result = Race(Finished(untuned), Finished(tuned), device_,
                                   /*one_at_a_time=*/options_.total_memory_bytes.has_value());
    entry.Store(fmt::format("{}", result.is_clear_win ? result.ratio : 1));
    return result;
  }

  Program Finished(ProgramDef planned) const {
    // Such an agent would refuse the program, and seeded state takes as long as real state.
    if (options_.newest_format < kFirstFormatWithState) planned.states.clear();
    return MakeProgram(Finish(std::move(planned), options_));
  }

  const LoweredProgram& lowered_;
  CompileOptions options_;
  TuningDevice device_;
  bool is_all_cached_ = true;
};

}  // namespace

Tuning Tune(const LoweredProgram& lowered, const CompileOptions& options, const Machine& machine,
            const Control& control) {
  return Tuner(lowered, options, machine, control).Run();
}

}  // namespace lamina
