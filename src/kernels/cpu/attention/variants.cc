#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/families.h"
#include "kernels/estimates.h"
#include "ops/forms/attention_layout.h"
#include "ops/fused.h"

namespace lamina::cpu {
namespace {

bool AnyAttentionOperands(const Operation& /*op*/) { return true; }

constexpr Variant kAttentionVariants[] = {
    // One program has both a prompt's many queries and a token's one, so this chooses as it runs.
    {.id = "attention.blocked",
     .op = fused::kAttention,
     .applies = AnyAttentionOperands,
     .estimate_ns = PerProductNs<2>,
     .workspace_bytes =
         [](const Operation& op, const KernelSetup& setup) {
           return CanStreamAttention(op) ? StreamedAttentionWorkspace(op, setup)
                                         : BlockedAttentionWorkspace(op, setup);
         },
     .packing_version = 2,
     .prepare =
         [](const Operation& op, const PrepareOptions& options) {
           return CanStreamAttention(op) ? PrepareStreamedAttention(op, options)
                                         : PrepareBlockedAttention(op, options);
         }},
    // Stored programs have no room for the workspace that streaming takes.
    {.id = "attention.blocked",
     .op = fused::kAttention,
     .applies = AnyAttentionOperands,
     .estimate_ns = PerProductNs<2>,
     .workspace_bytes = BlockedAttentionWorkspace,
     .retired = true,
     .prepare = PrepareBlockedAttention},
    {.id = "cache.write",
     .op = fused::kCacheWrite,
     .applies = AnyAttentionOperands,
     .estimate_ns =
         [](const Operation& op, Processor /*processor*/) {
           return StreamNs(TypicalElements(op.input(fused::kWrittenRows)) * sizeof(float));
         },
     .in_place_inputs = {fused::kWrittenCache},
     .prepare = PrepareCacheWrite},
    {.id = "cache.read",
     .op = fused::kCacheRead,
     .applies = AnyAttentionOperands,
     .estimate_ns = CopyNs,
     .prepare = PrepareCacheRead},
    {.id = "rotary.embedding",
     .op = "RotaryEmbedding",
     .applies = [](const Operation& op) { return op.input(kRotaryX).dtype == DType::kFloat32; },
     .estimate_ns = PerOutputNs<8>,
     .in_place_inputs = {kRotaryX},
     .prepare = PrepareRotaryEmbedding},
    {.id = "rotary.halves",
     .op = fused::kRotateHalves,
     .applies = AnyAttentionOperands,
     .estimate_ns = PerOutputNs<8>,
     .in_place_inputs = {kRotaryX},
     .prepare = PrepareRotateHalves},
};

}  // namespace

std::span<const Variant> AttentionVariants() { return kAttentionVariants; }

}  // namespace lamina::cpu
