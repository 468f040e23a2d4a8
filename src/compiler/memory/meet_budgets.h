#pragma once

#include "compiler/compile_options.h"

namespace lamina {

// Gives a lowered program its kernels and, if `is_static`, its memory plan: the fastest that meet
// the options' budgets. Throws BudgetError, naming the smallest size found and its cause, if none
// do.
ProgramDef MeetBudgets(ProgramDef program, bool is_static, const CompileOptions& options);

}  // namespace lamina
