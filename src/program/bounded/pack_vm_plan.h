#pragma once

#include "program/bounded/shape_run.h"

namespace lamina {

// Gives every buffer its place. Each call takes the first of its workspaces in `bounds`.
VmPlan PackVmPlan(const ProgramDef& program, const SizeBounds& bounds, int threads,
                  std::optional<StaticPrefix> prefix = {});

// The program's plan, with the workspace of that many threads. Throws if that breaks its budget.
VmPlan VmPlanForThreads(const ProgramDef& program, int threads);

}  // namespace lamina
