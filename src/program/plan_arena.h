#pragma once

#include "program/program.h"

namespace lamina {

// Gives every step of `plan` the workspace that its kernel needs on `plan.threads` threads, in
// place of any that it had, and then sets each buffer's offset and the arena's size.
void PackArena(const ProgramDef& program, StaticPlan& plan);

// The plan of a verified static program, for a thread count that may differ from the stored one.
// Throws BudgetError if the arena would then exceed the budget that the program was compiled for.
StaticPlan PlanForThreads(const ProgramDef& program, int threads);

}  // namespace lamina
