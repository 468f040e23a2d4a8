#pragma once

#include "kernels/cpu/attention/geometry.h"
#include "kernels/variant.h"

namespace lamina::cpu {

// All take blocks of one size, so that a call whose new shapes need another kernel allocates
// nothing.
class AttentionKernel : public Kernel {
 public:
  static constexpr size_t kBytes = sizeof(AttentionGeometry) + 128;

  static void* operator new(size_t /*size*/) { return Kernel::operator new(kBytes); }
  static void operator delete(void* kernel) { Kernel::operator delete(kernel, kBytes); }
};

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
