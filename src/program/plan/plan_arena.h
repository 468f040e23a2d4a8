#pragma once

#include "program/program.h"

namespace lamina {

// Gives every step of `plan` the workspace that its kernel needs on `plan.threads` threads, in
// place of any that it had, and then sets each buffer's offset and the arena's size.
void PackArena(const ProgramDef& program, StaticPlan& plan);

// The plan to run a verified static program with. It is the stored one, packed again if the thread
// count differs or the kernels now need more workspace. Throws BudgetError if the arena would then
// exceed the budget that the program was compiled for.
StaticPlan PlanForThreads(const ProgramDef& program, int threads);

}  // namespace lamina
