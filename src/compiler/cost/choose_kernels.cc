#include "compiler/cost/choose_kernels.h"

#include <set>

namespace lamina {
namespace {

void CheckOverriddenLayers(const ProgramDef& program, const CompileOptions& options) {
  if (options.kernel_overrides.empty()) return;
  std::set<std::string_view> layers;
  for (const Call& call : program.calls) {
    if (call.def != nullptr)
      layers.insert(call.provenance.layers.begin(), call.provenance.layers.end());
  }
  for (const auto& entry : options.kernel_overrides) {
    if (!layers.contains(entry.first))
      ThrowInvalid("no kernel computes a layer called '{}'", entry.first);
  }
}

}  // namespace

void ChooseKernels(ProgramDef& program, const CompileOptions& options) {
  CheckOverriddenLayers(program, options);
  const CostModel model(options);
  for (Call& call : program.calls) {
    if (call.def == nullptr) continue;
    try {
      // Passes make operators of their own, which a cut-down registry may lack.
      if (options.registry->FindOp(call.op) == nullptr) {
        ThrowUnsupported(
            "the runtime that it is compiled for does not have the operator {}; use a runtime or a "
            "lamina-agent that has it",
            call.op);
      }
      KernelChoice best = model.Candidates(program, call).front().choice;
      call.variant = best.variant;
      call.parameters = std::move(best.parameters);
    } catch (const Error& error) {
      RethrowWithContext(error, CallLabel(call));
    }
  }
}

}  // namespace lamina
