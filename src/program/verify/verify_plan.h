#pragma once

#include "program/program.h"

namespace lamina {

// Throws unless running the plan keeps every access in bounds and aligned, writes no input or
// constant, asks of each kernel only what its variant allows, and overwrites no value that is still
// needed. The plan is untrusted; the program's tensors, calls and ports must be verified already.
void VerifyPlan(const ProgramDef& program, const StaticPlan& plan);

// The same for the program's own plan, if it has one, except that its workspace may be too small,
// since an earlier release's kernels may have needed less. So run only what PlanForThreads returns.
void VerifyPlan(const ProgramDef& program);

bool HasEnoughWorkspace(const ProgramDef& program, const StaticPlan& plan, const Step& step);

}  // namespace lamina
