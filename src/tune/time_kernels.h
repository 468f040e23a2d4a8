#pragma once

#include "tune/contest.h"
#include "tune/tuning_device.h"

namespace lamina {

// Gives every contest its times, from the cache or else from the device. Returns how many the
// device had to run.
int64_t TimeContests(const ProgramDef& lowered, std::vector<Contest>& contests,
                     const CompileOptions& options, const TuningDevice& device);

// For the cost model. An entrant must beat the favourite by more than noise to come out ahead.
MeasuredTimes TableOfTimes(const ProgramDef& lowered, const std::vector<Contest>& contests,
                           int threads);

}  // namespace lamina
