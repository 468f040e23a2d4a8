#pragma once

#include <vector>

#include "lamina/report_data.h"
#include "measure/samples.h"
#include "program/program.h"

namespace lamina {

// Fills in what `report` can know without running: a row for each kernel, the removed layers, and
// the memory figures of `plan`, which is null for the VM. Returns the row of each call, or -1 for
// one that the plan made an alias.
std::vector<int32_t> DescribeProgram(const ProgramDef& program, const StaticPlan* plan,
                                     ProfileReport& report);

// Adds the arithmetic, shapes and sizes that only running showed.
void DescribeAsRun(const ProgramDef& program, ExecutorKind executor, const CallSamples& samples,
                   ProfileRow& row);

}  // namespace lamina
