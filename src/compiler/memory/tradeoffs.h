#pragma once

#include "compiler/cost/call_costs.h"
#include "compiler/memory/assign_storage.h"
#include "program/plan/plan_account.h"
#include "program/plan/plan_lifetimes.h"

namespace lamina {

// Kernels and chains for a whole program.
struct Arrangement {
  std::vector<KernelChoice> kernels;  // By call.
  std::vector<ChainChoice> chains;
  int64_t peak_bytes = 0;  // These two are estimates.
  double extra_ns = 0;
};

// The ways to trade time against memory in a program: each call with each of its candidates, and
// each run of calls as a chain, with strips of several heights. A stretch's memory depends only on
// what is alive around it, so the fastest arrangement under a limit is a shortest path.
class Tradeoffs {
 public:
  enum class Aim {
    kSpeed,   // Only chains that should be faster, because their tensors stay in the cache.
    kMemory,  // Everything.
  };

  // `plain` is the program's plan without chains.
  Tradeoffs(const ProgramDef& program, const StaticPlan& plain, const CostModel& model, Aim aim);

  int64_t plain_peak_bytes() const { return account_.lower_bound_bytes; }
  int64_t least_peak_bytes() const;
  // Nothing if `limit_bytes` is below that.
  std::optional<Arrangement> Fastest(int64_t limit_bytes);

 private:
  // One way to run the calls from `first` to the one that it is listed under.
  struct Stretch {
    CallId first = 0;
    int64_t strip_rows = 0;                // 0: a single call, run whole...
    const KernelChoice* kernel = nullptr;  // ...with this, or else as it is.
    int64_t workspace_limit = 0;           // For a chain: what its variants were chosen under.
    int64_t bytes = 0;
    double extra_ns = 0;
  };
  class ChainSketch;

  CallCosts& Costs(CallId call);
  bool CanBeStage(CallId call);
  int64_t Height(CallId call) const;
  int64_t RowsPerStrip(CallId call, CallId last, int64_t strip_rows) const;
  void AddWholeCall(CallId call);
  void AddChainsEndingAt(CallId last, int longest);
  void Apply(const Stretch& stretch, CallId last, Arrangement& arrangement);

  const ProgramDef& program_;
  const StaticPlan& plain_;
  const CostModel& model_;
  Aim aim_;
  MemoryAccount account_;
  std::vector<Lifetime> lifetimes_;
  std::vector<int64_t> carried_bytes_;             // By step: what is alive on entering it.
  std::vector<std::unique_ptr<CallCosts>> costs_;  // By call, made when first needed.
  std::vector<std::vector<Stretch>> stretches_;    // By their last call.
};

}  // namespace lamina
