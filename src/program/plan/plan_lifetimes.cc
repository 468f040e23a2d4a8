#include "program/plan/plan_lifetimes.h"

namespace lamina {

std::vector<Lifetime> TensorLifetimes(const ProgramDef& program) {
  std::vector<Lifetime> lifetimes(program.tensors.size());
  for (CallId call = 0; call < std::ssize(program.calls); ++call) {
    for (const TensorId id : program.calls[call].inputs) {
      if (id != kNoTensor) lifetimes[id].last_use = call;
    }
    for (const TensorId id : program.calls[call].outputs) lifetimes[id] = {call, call};
  }
  for (const Port& output : program.outputs) lifetimes[output.tensor].last_use = Lifetime::kForever;
  return lifetimes;
}

int64_t CallWorkspaceBytes(const ProgramDef& program, const Call& call, int threads) {
  if (call.variant->workspace_bytes == nullptr) return 0;
  return WorkspaceBytes(*call.variant, CallOperands(program, call).operation(),
                        SetupOf(program, call, threads));
}

}  // namespace lamina
