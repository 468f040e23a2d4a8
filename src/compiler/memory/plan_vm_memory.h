#pragma once

#include "compiler/compile_options.h"
#include "program/program.h"

namespace lamina {

// As PlanMemory, for a program that needs the VM: sets its plan, and returns the time that meeting
// the budget adds. If no plan meets it, the plan is the smallest found.
//
// Where a size has no bound, the program gets no plan, or is refused if the options have a budget.
double PlanVmMemory(ProgramDef& program, const CompileOptions& options,
                    std::optional<int64_t> budget_bytes);

// The layer at the peak, and what it holds there.
std::string CauseOfVmArena(const ProgramDef& program);

}  // namespace lamina
