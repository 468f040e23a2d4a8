#include "kernels/variant.h"

#include <algorithm>

#include "kernels/estimates.h"

namespace lamina {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  ReferenceKernel(const Operation& /*op*/, const PrepareOptions& /*options*/) {}

  void Run(const Operation& op, const RunContext& context) const override {
    op.def->run(op, Workspace(context.workspace));
  }
};

// A plain loop nest takes about a nanosecond for each step, on any processor.
double ReferenceNs(const Operation& op, Processor /*processor*/) {
  return std::max(TypicalFlops(op), TypicalElements(op.output(0)));
}

constexpr Variant kReference = {
    .id = "reference",
    .applies = [](const Operation& op) { return op.def->run != nullptr; },
    .estimate_ns = ReferenceNs,
    .workspace_bytes = [](const Operation& op,
                          const KernelSetup&) { return ReferenceWorkspaceBytes(op); },
    .prepare = Prepare<ReferenceKernel>,
};

}  // namespace

std::optional<int64_t> KernelSetup::Parameter(const TunableParameter& parameter) const {
  if (parameters == nullptr) return std::nullopt;
  const auto found = parameters->find(parameter.name);
  return found != parameters->end() ? std::optional(found->second) : std::nullopt;
}

const Variant& ReferenceVariant() { return kReference; }

bool CanCompute(const Variant& variant, const Operation& op) {
  const auto is_string = [](const TensorView& tensor) { return tensor.dtype == DType::kString; };
  const bool has_strings = std::any_of(op.inputs.begin(), op.inputs.end(), is_string) ||
                           std::any_of(op.outputs.begin(), op.outputs.end(), is_string);
  return (!has_strings || &variant == &kReference) && variant.applies(op);
}

void CheckParameters(const Variant& variant, const KernelParameters& parameters) {
  for (const auto& entry : parameters) {
    const auto allows = [&](const TunableParameter& parameter) {
      return parameter.name == entry.first &&
             std::count(parameter.values.begin(), parameter.values.end(), entry.second) > 0;
    };
    if (std::none_of(variant.parameters.begin(), variant.parameters.end(), allows)) {
      ThrowUnsupported("the kernel {} cannot take {}={}", variant.id, entry.first, entry.second);
    }
  }
}

int64_t WorkspaceBytes(const Variant& variant, const Operation& op, const KernelSetup& setup) {
  if (variant.workspace_bytes == nullptr || AllOutputsEmpty(op)) return 0;
  return RoundUp(variant.workspace_bytes(op, setup), kAlignment);
}

int64_t PackScratchBytes(const Variant& variant, const Operation& op) {
  return variant.pack_scratch_bytes != nullptr ? RoundUp(variant.pack_scratch_bytes(op), kAlignment)
                                               : 0;
}

double Flops(const Variant& variant, const Operation& op) {
  if (AllOutputsEmpty(op)) return 0;
  if (variant.flops != nullptr) return variant.flops(op);
  return op.def->flops != nullptr ? op.def->flops(op) : 0;
}

}  // namespace lamina
