#include <algorithm>

#include "kernels/cpu/attention/kernels.h"
#include "kernels/cpu/attention/routines.h"
#include "kernels/cpu/families.h"
#include "kernels/estimates.h"
#include "ops/forms/attention_layout.h"
#include "ops/fused.h"

namespace lamina::cpu {
namespace {

bool AnyAttentionOperands(const Operation& /*op*/) { return true; }

// Skipping the later keys is the same as weighing them by zero, unless a number is not finite.
class FiniteAttentionKernel final : public Kernel {
 public:
  FiniteAttentionKernel(std::unique_ptr<Kernel> skipping, Target isa)
      : skipping_(std::move(skipping)), routines_(SelectAttentionRoutines(isa)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const auto is_finite = [this](const TensorView& operand) {
      return operand.dtype == DType::kFloat32 &&
             routines_.are_finite(operand.as<float>(), operand.count());
    };
    if (std::ranges::all_of(op.inputs.first(fused::kValue + 1), is_finite)) {
      skipping_->Run(op, context);
    } else {
      op.def->run(op, Workspace(context.workspace));
    }
  }

 private:
  std::unique_ptr<Kernel> skipping_;
  const AttentionRoutines& routines_;
};

int64_t AnyAttentionWorkspace(const Operation& op, const KernelSetup& setup) {
  const int64_t bytes = CanStreamAttention(op) ? StreamedAttentionWorkspace(op, setup)
                                               : BlockedAttentionWorkspace(op, setup);
  return AttentionRules::Read(op).weighs_later ? std::max(bytes, ReferenceWorkspaceBytes(op))
                                               : bytes;
}

// One program has both a prompt's many queries and a token's one, so the choice is made for each
// shape.
std::unique_ptr<Kernel> PrepareAnyAttention(const Operation& op, const PrepareOptions& options) {
  std::unique_ptr<Kernel> kernel = CanStreamAttention(op) ? PrepareStreamedAttention(op, options)
                                                          : PrepareBlockedAttention(op, options);
  if (!AttentionRules::Read(op).weighs_later) return kernel;
  return std::make_unique<FiniteAttentionKernel>(std::move(kernel), options.isa);
}

constexpr Variant kAttentionVariants[] = {
    {.id = "attention.blocked",
     .op = fused::kAttention,
     .applies = AnyAttentionOperands,
     .estimate_ns = PerProductNs<2>,
     .workspace_bytes = AnyAttentionWorkspace,
     .packing_version = 2,
     .prepare = PrepareAnyAttention},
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

Family<Variant> AttentionVariants() { return kFamilyOf<kAttentionVariants>; }

}  // namespace lamina::cpu
