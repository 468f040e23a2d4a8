#pragma once

#include "kernels/variant.h"

// ReduceSum, ReduceMean, ReduceL2, ReduceMax and ReduceMin, over neighbouring axes.
namespace lamina::cpu {

bool ReducesNeighbouringAxes(const Operation& op);
int64_t ReduceWorkspaceBytes(const Operation& op, int threads);
std::unique_ptr<Kernel> PrepareReduce(const Operation& op, const PrepareOptions& options);

}  // namespace lamina::cpu
