#pragma once

#include <string>
#include <vector>

#include "compiler/compile_options.h"
#include "program/program.h"

namespace lamina {

// One way to run a call, and what it costs.
struct Candidate {
  KernelChoice choice;
  double ns = 0;  // Of one core. Whole, so that sums are the same on every host.
  bool is_measured = false;
  int64_t workspace_bytes = 0;  // 0 while shapes are unknown.
  int64_t stored_bytes = 0;     // Its constant inputs, as it would have them packed.
};

// The one place that says how a call may run and what that costs. Its answers follow from the
// operation and the options alone, so every host makes the same choices.
class CostModel {
 public:
  // Growth that a layer gets for nothing, which leaves padding and small layers to their times
  // alone.
  static constexpr int64_t kFreeBytes = 64 << 10;

  explicit CostModel(const CompileOptions& options) : options_(options) {}

  // The best first: the fastest, except that the reference kernel leads only if it was measured to
  // be. Variants come with other parameters than their own only where those were measured. On a
  // GPU there may be none.
  std::vector<Candidate> Candidates(const Operation& op,
                                    DeviceKind device = DeviceKind::kCpu) const;
  // The same for a call, less those whose shortcut it bars. It has only one if the options choose
  // for it.
  std::vector<Candidate> Candidates(const ProgramDef& program, const Call& call) const;
  // The kernel that would have been the best, and why it is barred.
  std::optional<DeclinedRewrite> BarredFavourite(const ProgramDef& program, const Call& call) const;

  // What the candidate for `whole` takes to compute `part`, the same operation on fewer rows.
  double PartNs(const Candidate& candidate, const Operation& whole, const Operation& part) const;
  // What a strip costs beyond its arithmetic.
  double StripOverheadNs() const;
  // What it takes to move rows within a strip's window.
  static double SlideNs(double bytes);
  // The cache that a chain's strips should fit, and what it saves to keep a tensor there.
  int64_t cache_bytes() const;
  double SpillNs(int64_t tensor_bytes) const;

  // The time that weights must save, to be worth growing by `bytes` where no budget decides.
  double WorthNs(int64_t bytes) const;

  // Whether the user has limited the weights, so that no later trade may grow them.
  bool limits_weights() const { return options_.total_memory_bytes || options_.prefers_size; }
  int newest_format() const { return options_.newest_format; }
  int threads() const { return options_.threads; }

 private:
  Candidate Price(const Operation& op, KernelChoice choice) const;
  Candidate Forced(const Operation& op, DeviceKind device, const KernelOverride& forced) const;

  const CompileOptions& options_;
};

}  // namespace lamina
