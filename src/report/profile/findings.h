#pragma once

#include <span>

#include "lamina/report_data.h"
#include "program/program.h"

namespace lamina {

// The few changes that would save the most time or memory, the largest share first. `row_of_call`
// gives each call's place among the report's kernels, or -1.
std::vector<Finding> FindSavings(const ProgramDef& program, std::span<const int32_t> row_of_call,
                                 const ProfileReport& report);

// "About 3.00 MiB and 1.20 ms"
std::string SavingText(const Finding& finding);

}  // namespace lamina
