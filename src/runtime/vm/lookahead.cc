#include "runtime/vm/lookahead.h"

#include <algorithm>

#include "base/prefetch.h"

namespace lamina {
namespace {

constexpr int64_t kCachedWeightBytes = 8 << 20;
// Two of the shortest calls take as long as memory does to answer.
constexpr int64_t kCallsPerStage = 2;
constexpr int64_t kInstructionsPerCall = 4;

void PrefetchInstructions(std::span<const Instruction> code) {
  const auto stage = [code](int64_t number) {
    const size_t first =
        std::min<size_t>(number * kCallsPerStage * kInstructionsPerCall, code.size());
    return code.subspan(first, std::min<size_t>(kInstructionsPerCall, code.size() - first));
  };
  PrefetchBytes(stage(2).data(), stage(2).size_bytes());
  for (const Instruction& instruction : stage(1)) PrefetchElements(instruction.operands);
}

}  // namespace

bool Lookahead::IsWorthwhile(const ProgramDef& program) {
  int64_t bytes = 0;
  for (const TensorDef& tensor : program.tensors) bytes += std::ssize(tensor.data.bytes);
  return bytes > kCachedWeightBytes;
}

void Lookahead::Pass(const Instruction& shape) const {
  const ProgramDef& program = registers_.program();
  const auto call_at = [&](int64_t stage) { return shape.operands[0] + stage * kCallsPerStage; };
  const auto site_at = [&](int64_t stage) {
    return call_at(stage) < std::ssize(sites_) ? sites_[call_at(stage)] : nullptr;
  };
  if (const CallSite* site = site_at(3)) {
    const Call& call = program.calls[call_at(3)];
    PrefetchObject(site);
    PrefetchObject(&call.def);
    PrefetchObject(&call.inputs);
    PrefetchObject(&call.outputs);
    PrefetchObject(&call.numerics);
  }
  if (const CallSite* site = site_at(2)) site->PrefetchPrepared();
  if (const CallSite* site = site_at(1)) site->PrefetchOperands(registers_);

  const std::vector<Instruction>& code = program.functions[0].code;
  PrefetchInstructions({&shape, code.data() + code.size()});
}

}  // namespace lamina
