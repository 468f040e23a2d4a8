#pragma once

#include "lamina/total_memory.h"
#include "program/program.h"

namespace lamina {

// "1.00 KiB (1024 bytes)", for a size that a user may want to give as a budget.
std::string FormatExactBytes(int64_t bytes);

// Those that are not 0, as in "weights 44.6 MiB, arena 2.41 MiB, ...".
std::string DescribeParts(const TotalMemory& total, std::string_view arena_name = "arena");

// As stored. Tensors that share their bytes count once.
int64_t ConstantBytes(const ProgramDef& program);

// With no arena, inputs or outputs, which without a plan only a run shows.
TotalMemory UnplannedTotal(const ProgramDef& program);
// `plan` is the program's own, or what PlanForThreads made of it.
TotalMemory PlannedTotal(const ProgramDef& program, const StaticPlan& plan);
TotalMemory PlannedTotal(const ProgramDef& program, const VmPlan& plan);

}  // namespace lamina
