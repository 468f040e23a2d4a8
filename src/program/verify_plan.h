#pragma once

#include "program/program.h"

namespace lamina {

// Throws unless running the plan keeps every access in bounds and aligned, writes no input or
// constant, asks of each kernel only what its variant allows, and overwrites no value that is still
// needed. The plan is untrusted; the program's tensors, calls and ports must be verified already.
void VerifyPlan(const ProgramDef& program, const StaticPlan& plan);

// The same for the program's own plan, if it has one.
void VerifyPlan(const ProgramDef& program);

}  // namespace lamina
