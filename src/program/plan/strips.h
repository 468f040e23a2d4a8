#pragma once

#include "program/plan/plan_lifetimes.h"

namespace lamina {

// These bound the schedule of an untrusted chain, and are far above what pays.
inline constexpr int kMaxChainStages = 64;
inline constexpr int64_t kMaxChainStrips = 1 << 16;
inline constexpr int64_t kMaxProgramStrips = 1 << 22;

// One kernel call of a chain, for some rows of one stage's output.
struct Strip {
  int32_t stage = 0;
  RowRange rows;
  // The first row of this stage's output that is still to be read. A window that has no room for
  // `rows` slides, so that it starts here.
  int64_t keep_from = 0;
};

struct StripSchedule {
  std::vector<Strip> strips;         // In running order. Each row is computed exactly once.
  std::vector<int64_t> window_rows;  // By stage: the most rows of its output needed at once.
};

// Whether the call's operator can make its output row by row: see ops/forms/rows.h.
bool HasRowRule(const ProgramDef& program, const Call& call);

// Of those calls: whether it is a window, a resizing, a concatenation or elementwise work on an
// image; and whether the first format's readers can run it in strips with `variant`.
bool IsImageStage(const ProgramDef& program, const Call& call);
bool IsFirstFormatStage(const ProgramDef& program, const Call& call, const Variant& variant);

// Bytes in one row of a dense tensor.
int64_t RowBytes(const TensorDef& tensor);

// The same share of `height` as `last_rows` is of `last_height`, rounded up.
int64_t RowsInStep(int64_t height, int64_t last_height, int64_t last_rows);

// The most rows that a stage takes at a time. Stages before a stride take proportionally more than
// the last one does, so that all keep the same pace.
int64_t StageRows(int64_t height, int64_t last_height, int64_t strip_rows);

// Orders the strips of `stages`, consecutive calls that have row rules. The last stage takes
// `strip_rows` at a time, and pulls from the earlier ones only the rows that it is about to read.
// Nothing if a stage needs the whole of another's output, or if the limits above are exceeded.
// Stored programs have windows sized for this order, so no change to it may need larger ones.
std::optional<StripSchedule> ScheduleStrips(const ProgramDef& program, std::span<const Call> stages,
                                            int64_t strip_rows);

// The same for a chain of a plan.
std::optional<StripSchedule> ScheduleStrips(const ProgramDef& program, const StaticPlan& plan,
                                            const Chain& chain);

}  // namespace lamina
