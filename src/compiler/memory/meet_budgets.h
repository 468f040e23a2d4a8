#pragma once

#include "compiler/compile_options.h"

namespace lamina {

// Nothing fits the total memory. A budget of `least_bytes` would be met.
struct TotalBudgetError : BudgetError {
  TotalBudgetError(const std::string& message, int64_t least)
      : BudgetError(message), least_bytes(least) {}

  int64_t least_bytes;
};

// Gives a lowered program its kernels and, if `is_static`, its memory plan: the fastest that meet
// the options' budgets. Throws BudgetError, naming the smallest size found and its cause, if none
// do.
ProgramDef MeetBudgets(ProgramDef program, bool is_static, const CompileOptions& options);

}  // namespace lamina
