#include "compiler/memory/plan_vm_memory.h"

#include <algorithm>

#include "compiler/cost/cost_model.h"
#include "compiler/memory/plan_memory.h"
#include "program/bounded/pack_vm_plan.h"
#include "program/bounded/size_bounds.h"
#include "program/bounded/static_prefix.h"
#include "program/bounded/vm_account.h"

namespace lamina {
namespace {

// An operator's bound can be far above what real data reaches. Such a model still runs, on the
// VM's pool, unless its user has asked for a plan with a range or a budget.
constexpr int64_t kLargestUnaskedPlanBytes = int64_t{256} << 20;

// For each call: its own kernel, and then the others that a budget may trade it for, best first.
std::vector<std::vector<Candidate>> KernelsToTrade(const ProgramDef& program,
                                                   const CompileOptions& options) {
  const CostModel costs(options);
  std::vector<std::vector<Candidate>> kernels(program.calls.size());
  for (size_t id = 0; id < kernels.size(); ++id) {
    const Call& call = program.calls[id];
    if (call.variant == nullptr) continue;
    const KernelChoice choice{call.variant, call.parameters};
    std::vector<Candidate> others = costs.Candidates(program, call);
    const auto found = std::find_if(others.begin(), others.end(),
                                    [&](const Candidate& other) { return other.choice == choice; });
    const Candidate own = found != others.end() ? *found : Candidate{choice};
    kernels[id].push_back(own);
    for (const Candidate& other : others) {
      const bool grows = costs.limits_weights() && other.stored_bytes > own.stored_bytes;
      if (other.choice != choice && !grows) kernels[id].push_back(other);
    }
  }
  return kernels;
}

// Lowers the arena by giving the calls at its peaks kernels with less workspace.
class WorkspaceTrader {
 public:
  WorkspaceTrader(ProgramDef& program, const CompileOptions& options,
                  std::optional<StaticPrefix> prefix)
      : program_(program),
        threads_(options.threads),
        prefix_(std::move(prefix)),
        kernels_(KernelsToTrade(program, options)) {
    if (prefix_) std::fill_n(kernels_.begin(), prefix_->calls, std::vector<Candidate>());
    std::vector<std::vector<KernelChoice>> choices(kernels_.size());
    for (size_t id = 0; id < choices.size(); ++id) {
      for (const Candidate& kernel : kernels_[id]) choices[id].push_back(kernel.choice);
    }
    bounds_ = FindSizeBounds(program, threads_, choices);
    program.vm_plan = PackVmPlan(program, bounds_, threads_, prefix_);
  }

  double Meet(int64_t budget_bytes) {
    if (program_.vm_plan->arena_bytes <= budget_bytes) return 0;
    FindPeaks();
    int64_t floor = prefix_ ? prefix_->plan.arena_bytes : 0;
    for (const std::vector<int64_t>& peaks : peaks_) {
      if (!peaks.empty()) floor = std::max(floor, *std::min_element(peaks.begin(), peaks.end()));
    }
    const double added_ns = KeepPeaksUnder(std::max(budget_bytes, floor));
    // The last resort does not depend on the budget, so its size can be asked for.
    return program_.vm_plan->arena_bytes <= budget_bytes ? added_ns : KeepPeaksUnder(floor);
  }

 private:
  // What would be alive during each call, with each of its kernels.
  void FindPeaks() {
    const VmPlan& plan = *program_.vm_plan;
    const std::vector<CallMemory> calls = AccountVmMemory(program_, plan).memory.calls;
    peaks_.resize(calls.size());
    for (size_t id = 0; id < calls.size(); ++id) {
      const int32_t overwritten = plan.overwritten_inputs[id];
      for (size_t index = 0; index < kernels_[id].size(); ++index) {
        int64_t bytes =
            calls[id].live_bytes - calls[id].workspace_bytes + bounds_.workspace_bytes[id][index];
        const Variant& variant = *kernels_[id][index].choice.variant;
        if (overwritten >= 0 && !variant.in_place_inputs.Has(overwritten)) {
          bytes += plan.tensors[program_.calls[id].outputs[0]].size_bytes;
        }
        peaks_[id].push_back(bytes);
      }
    }
  }

  double KeepPeaksUnder(int64_t limit) {
    SizeBounds chosen = bounds_;
    double added_ns = 0;
    for (size_t id = 0; id < peaks_.size(); ++id) {
      if (peaks_[id].empty()) continue;
      const auto fits = [limit](int64_t peak) { return peak <= limit; };
      const auto index =
          std::find_if(peaks_[id].begin(), peaks_[id].end(), fits) - peaks_[id].begin();
      const Candidate& kernel = kernels_[id][index];
      program_.calls[id].variant = kernel.choice.variant;
      program_.calls[id].parameters = kernel.choice.parameters;
      chosen.workspace_bytes[id] = {bounds_.workspace_bytes[id][index]};
      added_ns += kernel.ns - kernels_[id].front().ns;
    }
    program_.vm_plan = PackVmPlan(program_, chosen, threads_, prefix_);
    return added_ns;
  }

  ProgramDef& program_;
  int threads_;
  std::optional<StaticPrefix> prefix_;
  std::vector<std::vector<Candidate>> kernels_;
  SizeBounds bounds_;
  std::vector<std::vector<int64_t>> peaks_;
};

struct VmTrial {
  ProgramDef program;
  double added_ns = 0;

  int64_t arena_bytes() const { return program.vm_plan->arena_bytes; }
};

VmTrial TryWithPrefix(ProgramDef program, const CompileOptions& options, int64_t prefix_bytes,
                      int64_t budget_bytes) {
  StaticPrefix prefix{StaticCallCount(program)};
  ProgramDef part = PrefixProgram(program, prefix);
  part.plan.reset();
  double added_ns = PlanMemory(part, options, prefix_bytes);
  std::move(part.calls.begin(), part.calls.end(), program.calls.begin());
  prefix.plan = *std::move(part.plan);
  added_ns += WorkspaceTrader(program, options, std::move(prefix)).Meet(budget_bytes);
  return {std::move(program), added_ns};
}

// The static calls at the start can save far more than workspace, if the graph executor runs them.
VmTrial MeetVmBudget(const ProgramDef& program, const CompileOptions& options,
                     int64_t budget_bytes) {
  VmTrial plain{program};
  plain.added_ns = WorkspaceTrader(plain.program, options, std::nullopt).Meet(budget_bytes);
  const bool plain_fits = plain.arena_bytes() <= budget_bytes;
  const int32_t static_calls = StaticCallCount(program);
  if ((plain_fits && plain.added_ns <= 0) || static_calls == 0) return plain;

  int64_t share = budget_bytes;
  for (const TensorId id : FindHandover(program, static_calls).tensors) {
    share -= RoundUp(DeclaredView(program, id).size_bytes(), kAlignment);
  }
  VmTrial split = TryWithPrefix(program, options, std::max<int64_t>(share, 0), budget_bytes);
  if (split.arena_bytes() > budget_bytes && share > 0) {
    split = TryWithPrefix(program, options, 0, budget_bytes);
  }
  const bool both_fit = plain_fits && split.arena_bytes() <= budget_bytes;
  const bool is_better =
      both_fit ? split.added_ns < plain.added_ns : split.arena_bytes() < plain.arena_bytes();
  return is_better ? std::move(split) : std::move(plain);
}

}  // namespace

double PlanVmMemory(ProgramDef& program, const CompileOptions& options,
                    std::optional<int64_t> budget_bytes) {
  // An older runtime would ignore the plan, so reports must not count on one.
  if (!budget_bytes && options.newest_format < kFirstFormatWithRanges) return 0;
  try {
    if (budget_bytes) {
      VmTrial best = MeetVmBudget(program, options, *budget_bytes);
      program = std::move(best.program);
      return best.added_ns;
    }
    const SizeBounds bounds = FindSizeBounds(program, options.threads, ChosenKernels(program));
    VmPlan plan = PackVmPlan(program, bounds, options.threads);
    const bool is_small = plan.arena_bytes + plan.output_bytes <= kLargestUnaskedPlanBytes;
    if (is_small || HasInputRanges(program)) program.vm_plan = std::move(plan);
  } catch (const Unbounded& unbounded) {
    if (budget_bytes) {
      ThrowInvalid("a memory budget needs a bound on every size, but {}", unbounded.reason);
    }
  } catch (const Error&) {  // Such as bounds whose sum overflows.
    if (budget_bytes || HasInputRanges(program)) throw;
  }
  return 0;
}

std::string CauseOfVmArena(const ProgramDef& program) {
  const MemoryAccount account = AccountVmMemory(program, *program.vm_plan).memory;
  if (account.peak_call < 0) return "the model's outputs";
  return fmt::format("layer '{}', during which {} can be alive",
                     program.calls[account.peak_call].provenance.name,
                     FormatBytes(account.lower_bound_bytes));
}

}  // namespace lamina
