#pragma once

#include "kernels/variant.h"

// An Einsum of two operands that share every summed label, as a batch of matrix products.
namespace lamina::cpu {

bool IsContraction(const Operation& op);
int64_t ContractionWorkspaceBytes(const Operation& op, const KernelSetup& setup);
std::unique_ptr<Kernel> PrepareContraction(const Operation& op, const PrepareOptions& options);

}  // namespace lamina::cpu
