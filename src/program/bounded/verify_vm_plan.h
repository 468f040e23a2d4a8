#pragma once

#include "program/program.h"

namespace lamina {

// Throws unless the inputs' ranges agree with their shapes.
void VerifyRanges(const ProgramDef& program);

// Throws unless all that the code can hold at once lies apart, inside the plan's block. Sizes are
// only claims, which the VM checks as it runs. The code must have been verified.
void VerifyVmPlan(const ProgramDef& program, const VmPlan& plan);

}  // namespace lamina
