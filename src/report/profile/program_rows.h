#pragma once

#include <vector>

#include "lamina/report_data.h"
#include "program/program.h"

namespace lamina {

// Fills in what `report` can know without running: a row for each kernel, the removed layers, and
// the memory figures of `plan`, which is null for the VM. Returns the row of each call, or -1 for
// one that the plan made an alias.
std::vector<int32_t> DescribeProgram(const ProgramDef& program, const StaticPlan* plan,
                                     ProfileReport& report);

// Sets the row's output from the stored shape of the call's first.
void SetRowOutput(const ProgramDef& program, const Call& call, const Shape& stored,
                  ProfileRow& row);

}  // namespace lamina
