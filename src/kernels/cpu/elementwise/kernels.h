#pragma once

#include "kernels/cpu/movement/loop_nest.h"
#include "kernels/variant.h"

namespace lamina::cpu {

// A walk over the output whose operands are the broadcast inputs, then the output itself.
LoopNest ElementwiseNest(const Operation& op);

std::unique_ptr<Kernel> PrepareElementwiseChain(const Operation& op, const PrepareOptions& options);

bool HasUnaryFunction(const Operation& op);
std::unique_ptr<Kernel> PrepareUnaryFunction(const Operation& op, const PrepareOptions& options);

}  // namespace lamina::cpu
