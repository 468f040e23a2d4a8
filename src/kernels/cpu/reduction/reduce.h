#pragma once

#include "kernels/variant.h"
#include "ops/iteration.h"

namespace lamina::cpu {

bool HasNeighbouringReducedAxes(const Operation& op);
AxisSplit SplitAtReducedAxes(const Operation& op);

// For float32 sums, means, norms and extremes.
bool ReducesNeighbouringAxes(const Operation& op);
int64_t ReduceWorkspaceBytes(const Operation& op, const KernelSetup& setup);
std::unique_ptr<Kernel> PrepareReduce(const Operation& op, const PrepareOptions& options);

std::unique_ptr<Kernel> PrepareArgMax(const Operation& op, const PrepareOptions& options);

}  // namespace lamina::cpu
