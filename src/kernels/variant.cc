#include "kernels/variant.h"

#include <algorithm>

#include "kernels/cpu/families.h"
#include "kernels/opencl/families.h"

namespace lamina {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  ReferenceKernel(const Operation& /*op*/, const PrepareOptions& /*options*/) {}

  void Run(const Operation& op, const RunContext& context) const override {
    op.def->run(op, Workspace(context.workspace));
  }
};

constexpr Variant kReference = {
    .id = "reference",
    .applies = [](const Operation& op) { return op.def->run != nullptr; },
    .workspace_bytes = [](const Operation& op, int) { return ReferenceWorkspaceBytes(op); },
    .prepare = Prepare<ReferenceKernel>,
};

std::vector<const Variant*> CollectVariants() {
  std::vector<const Variant*> variants;
  for (const std::span<const Variant> family :
       {cpu::ConvVariants(), cpu::MatMulVariants(), cpu::PoolingVariants(),
        cpu::ElementwiseVariants(), cpu::MovementVariants(), cpu::ReductionVariants(),
        cpu::AttentionVariants(), cpu::ResizeVariants(), cpu::RecurrentVariants(),
        cpu::QuantizedVariants(), opencl::WindowVariants(), opencl::MatMulVariants(),
        opencl::ElementwiseVariants(), opencl::PixelVariants(), opencl::TransferVariants()}) {
    for (const Variant& variant : family) variants.push_back(&variant);
  }
  return variants;
}

}  // namespace

std::span<const Variant* const> TunedVariants() {
  static const std::vector<const Variant*> kVariants = CollectVariants();
  return kVariants;
}

const Variant& ReferenceVariant() { return kReference; }

const Variant* FindVariant(std::string_view id, std::string_view op) {
  if (id == kReference.id) return &kReference;
  for (const Variant* variant : TunedVariants()) {
    if (variant->id == id && variant->op == op) return variant;
  }
  return nullptr;
}

std::vector<const Variant*> RankVariants(const Operation& op, Target target, DeviceKind device) {
  std::vector<const Variant*> ranked;
  for (const Variant* variant : TunedVariants()) {
    if (variant->op == op.def->name && variant->device == device && variant->applies(op)) {
      ranked.push_back(variant);
    }
  }
  const auto estimate = [&](const Variant* variant) {
    return variant->estimate_ns != nullptr ? variant->estimate_ns(op, target) : 0.0;
  };
  std::stable_sort(ranked.begin(), ranked.end(),
                   [&](const Variant* a, const Variant* b) { return estimate(a) < estimate(b); });
  if (device == DeviceKind::kCpu) ranked.push_back(&kReference);
  return ranked;
}

int64_t WorkspaceBytes(const Variant& variant, const Operation& op, int threads) {
  if (variant.workspace_bytes == nullptr || AllOutputsEmpty(op)) return 0;
  return RoundUp(variant.workspace_bytes(op, threads), kAlignment);
}

double Flops(const Variant& variant, const Operation& op) {
  if (AllOutputsEmpty(op)) return 0;
  if (variant.flops != nullptr) return variant.flops(op);
  return op.def->flops != nullptr ? op.def->flops(op) : 0;
}

}  // namespace lamina
