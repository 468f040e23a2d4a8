#pragma once

#include "kernels/variant.h"

namespace lamina::cpu {

using PrepareFunction = std::unique_ptr<Kernel>(const Operation& op, const PrepareOptions& options);

// Attention with queries in lanes, for any operation.
PrepareFunction PrepareBlockedAttention;
int64_t BlockedAttentionWorkspace(const Operation& op, const KernelSetup& setup);

// Attention for a few queries.
bool CanStreamAttention(const Operation& op);
PrepareFunction PrepareStreamedAttention;
int64_t StreamedAttentionWorkspace(const Operation& op, const KernelSetup& setup);

PrepareFunction PrepareCacheWrite;
PrepareFunction PrepareCacheRead;
PrepareFunction PrepareRotaryEmbedding;
PrepareFunction PrepareRotateHalves;

}  // namespace lamina::cpu
