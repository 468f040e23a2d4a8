#pragma once

#include <map>

#include "compiler/compile.h"

namespace lamina {

// One way to run a call.
struct KernelChoice {
  const Variant* variant = nullptr;
  int64_t workspace_bytes = 0;
  double extra_ns = 0;  // Of one core's time, over the call as it is now, run whole.
};

// Estimates what other variants, and running in strips, would cost a call. The figures come from
// the variants' own rules and from constants, so every host makes the same choices.
class CallCosts {
 public:
  CallCosts(const ProgramDef& program, const Call& call, const CompileOptions& options);

  // Every variant that applies, run whole.
  std::vector<KernelChoice> WholeChoices() const;

  bool can_run_in_strips() const { return can_run_in_strips_; }
  // The fastest way to run `rows` rows at a time within `workspace_limit`; failing that, the
  // leanest.
  KernelChoice StripChoice(int64_t rows, int64_t workspace_limit);

  // The rows of an input that `rows` of the output read, as if the image had no edges. Nothing if
  // that input is needed whole.
  std::optional<RowRange> RowsRead(int input, RowRange rows) const;

 private:
  // The rows that `input` advances while the output advances by `output_rows`.
  int64_t Advance(int input, int64_t output_rows) const;
  double EstimateNs(const Variant& variant, const Operation& op) const;
  std::vector<KernelChoice> StripChoices(int64_t rows) const;

  const ProgramDef& program_;
  const Call& call_;
  const CompileOptions& options_;
  std::vector<const Variant*> variants_;
  double present_ns_ = 0;
  bool can_run_in_strips_ = false;
  int64_t stride_ = 1;      // Of input 0. The others keep pace with the output.
  int64_t upsampling_ = 1;  // Likewise.
  std::vector<std::optional<RowRange>> first_row_reads_;        // By input.
  std::map<int64_t, std::vector<KernelChoice>> strip_choices_;  // By rows.
};

}  // namespace lamina
