#pragma once

#include "kernels/variant.h"

// Kernels that are built on the loops of loops.h, and so take every common type.
namespace lamina::cpu {

bool HasTypedElementwise(const Operation& op);
std::unique_ptr<Kernel> PrepareTypedElementwise(const Operation& op, const PrepareOptions& options);

bool HasTypedReduction(const Operation& op);
std::unique_ptr<Kernel> PrepareTypedReduction(const Operation& op, const PrepareOptions& options);

bool HasTypedScan(const Operation& op);
std::unique_ptr<Kernel> PrepareTypedScan(const Operation& op, const PrepareOptions& options);

bool HasTypedCol2Im(const Operation& op);
std::unique_ptr<Kernel> PrepareTypedCol2Im(const Operation& op, const PrepareOptions& options);

// For MatMul and CDist.
bool HasTypedProduct(const Operation& op);
int64_t TypedProductWorkspaceBytes(const Operation& op, const KernelSetup& setup);
std::unique_ptr<Kernel> PrepareTypedProduct(const Operation& op, const PrepareOptions& options);

}  // namespace lamina::cpu
