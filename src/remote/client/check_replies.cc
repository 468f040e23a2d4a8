#include "remote/client/check_replies.h"

namespace lamina::remote {
namespace {

void RequireInReply(bool holds, std::string_view what) {
  if (!holds) ThrowDevice("the agent sent {} that do not fit the program", what);
}

template <typename T>
bool IndexesInto(int64_t index, const std::vector<T>& table) {
  return index >= 0 && index < std::ssize(table);
}

}  // namespace

void CheckTensors(const ProgramDef& program, std::span<const TensorId> ids,
                  const std::vector<TensorHeader>& headers) {
  RequireInReply(headers.size() == ids.size(), "tensors");
  for (size_t index = 0; index < ids.size(); ++index) {
    const TensorDef& declared = program.tensors[ids[index]];
    const TensorView view = ViewOf(headers[index]);
    RequireInReply(view.dtype == declared.dtype && MayBeEqual(view.shape, declared.shape),
                   "tensors");
  }
}

void CheckCaptured(const ProgramDef& program, const Captured& captured) {
  RequireInReply(IndexesInto(captured.call, program.calls), "tensors");
  RequireInReply(program.calls[captured.call].def != nullptr, "tensors");
  CheckTensors(program, program.calls[captured.call].outputs, captured.outputs);
}

void CheckSamples(const BenchSamples& samples) {
  RequireInReply(samples.number > 0 && !samples.samples_us.empty(), "samples");
}

void CheckSamples(const ProgramDef& program, const ProfileSamples& samples) {
  const auto require = [](bool holds) { RequireInReply(holds, "samples"); };
  const size_t runs = samples.total_us.size();
  require(runs > 0 && samples.conditions.threads > 0);
  require(samples.on_core_us.empty() || samples.on_core_us.size() == runs);
  require(samples.executor == ExecutorKind::kVm || program.plan.has_value());
  int32_t last_call = -1;
  for (const CallSamples& call : samples.calls) {
    require(call.call > last_call && IndexesInto(call.call, program.calls));
    require(call.time_us.size() == runs);
    last_call = call.call;
  }
  for (const FunctionSamples& function : samples.functions) {
    require(IndexesInto(function.function, program.functions) && function.self_us.size() == runs);
  }
  for (const OpcodeSamples& opcode : samples.opcodes) {
    require(opcode.opcode >= 0 && opcode.opcode < kOpcodeCount && opcode.time_us.size() == runs);
  }
  for (const TimelineSpan& span : samples.timeline) {
    require(span.kind == SpanKind::kFunction ? IndexesInto(span.id, program.functions)
                                             : IndexesInto(span.id, program.calls));
  }
}

}  // namespace lamina::remote
