#pragma once

#include <map>

#include "compiler/cost/cost_model.h"

namespace lamina {

// A candidate, against the kernel that its call has now.
struct Alternative {
  const KernelChoice* kernel = nullptr;
  int64_t workspace_bytes = 0;
  double extra_ns = 0;  // Over the call as it is now, run whole.
};

// What the memory planner asks the cost model about one call: what its other candidates, and
// running in strips, would add.
class CallCosts {
 public:
  CallCosts(const ProgramDef& program, const Call& call, const CostModel& model);

  // Every candidate, run whole.
  std::vector<Alternative> WholeChoices() const;

  bool can_run_in_strips() const { return can_run_in_strips_; }
  // The fastest way to run `rows` rows at a time within `workspace_limit`; failing that, the
  // leanest.
  Alternative StripChoice(int64_t rows, int64_t workspace_limit);

  // The rows of an input that `rows` of the output read, as if the image had no edges. Nothing if
  // that input is needed whole.
  std::optional<RowRange> RowsRead(int input, RowRange rows) const;

 private:
  bool ComputesRows(const Candidate& candidate) const;
  // The rows that `input` advances while the output advances by `output_rows`.
  int64_t Advance(int input, int64_t output_rows) const;
  std::vector<Alternative> StripChoices(int64_t rows) const;

  const ProgramDef& program_;
  const Call& call_;
  const CostModel& model_;
  std::vector<Candidate> candidates_;  // The first is the present one.
  bool can_run_in_strips_ = false;
  RowPace pace_;  // Of input 0. The others keep pace with the output.
  std::vector<std::optional<RowRange>> first_row_reads_;       // By input.
  std::map<int64_t, std::vector<Alternative>> strip_choices_;  // By rows.
};

}  // namespace lamina
