#pragma once

#include "program/bounded/shape_run.h"

namespace lamina {

// The largest sizes over the inputs' ranges and over all that data can decide. Every combination is
// tried where there are few enough; otherwise the extremes and a seeded sample are. `kernels` has,
// for each call, those whose workspace is wanted.
//
// Throws Unbounded if there is no bound, and an Error if the largest inputs cannot run.
SizeBounds FindSizeBounds(const ProgramDef& program, int threads,
                          const std::vector<std::vector<KernelChoice>>& kernels);

// For each call, the kernel that it has.
std::vector<std::vector<KernelChoice>> ChosenKernels(const ProgramDef& program);

}  // namespace lamina
