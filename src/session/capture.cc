#include "session/capture.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "ops/forms/rows.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

// Copies rows of a [1, H, W, C] image, of which no others need exist.
void CopyRows(const TensorView& from, RowRange rows, Tensor& to) {
  const int64_t element_size = ElementSize(from.dtype);
  const RowLines lines = RowLines::Of(from);
  for (int64_t line = rows.begin * lines.per_row; line < rows.end * lines.per_row; ++line) {
    std::memcpy(static_cast<std::byte*>(to.data()) + line * lines.length * element_size,
                from.as<std::byte>() + line * lines.pitch * element_size,
                lines.length * element_size);
  }
}

// `inputs` lacks the constants.
std::vector<Tensor> EvaluateAlias(const ProgramDef& program, CallId call_id,
                                  std::vector<Tensor> inputs) {
  const Call& call = program.calls[call_id];
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (call.inputs[i] == kNoTensor) continue;
    const TensorDef& tensor = program.tensors[call.inputs[i]];
    if (tensor.is_packed) ThrowInvalid("{} has packed weights", call.provenance.name);
    if (tensor.is_constant) {
      inputs[i] =
          Tensor::Borrow(tensor.dtype, tensor.shape, tensor.data.bytes.data(), tensor.data.owner);
    }
  }
  return Evaluate(*call.def, call.opset, call.attrs, inputs, static_cast<int>(call.outputs.size()));
}

// The calls that the plan runs no kernel for. They raise no event, so each is computed here as soon
// as its inputs have been seen.
class AliasCalls {
 public:
  AliasCalls(const Executor& executor, std::span<const TensorView> inputs)
      : program_(executor.program()) {
    const CallId prefix_calls = program_.vm_plan ? program_.vm_plan->prefix_calls() : 0;
    if (prefix_calls == 0 && (executor.kind() != ExecutorKind::kGraph || !program_.plan)) return;
    const StaticPlan& plan = prefix_calls > 0 ? program_.vm_plan->prefix->plan : *program_.plan;
    std::vector<bool> has_step(prefix_calls > 0 ? prefix_calls : program_.calls.size());
    for (const Step& step : plan.steps) has_step[step.call] = true;
    for (CallId call = 0; call < std::ssize(has_step); ++call) {
      if (!has_step[call] && program_.calls[call].def != nullptr) Await(call);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      Offer(program_.inputs[i].tensor,
            Tensor::Borrow(inputs[i].dtype, inputs[i].shape, inputs[i].data));
    }
  }

  void Offer(TensorId tensor, const Tensor& value) {
    const auto readers = readers_.find(tensor);
    if (readers == readers_.end()) return;
    for (const auto& [call, position] : readers->second) {
      Waiting& waiting = waiting_[call];
      waiting.inputs[position] = value;
      if (--waiting.missing == 0) ready_.push_back(call);
    }
    readers_.erase(readers);
  }

  std::optional<CapturedCall> TakeReady() {
    if (ready_.empty()) return std::nullopt;
    const CallId call = ready_.back();
    ready_.pop_back();
    return CapturedCall{call, EvaluateAlias(program_, call, std::move(waiting_[call].inputs))};
  }

 private:
  struct Waiting {
    std::vector<Tensor> inputs;
    int missing = 0;
  };

  void Await(CallId call) {
    const std::vector<TensorId>& inputs = program_.calls[call].inputs;
    Waiting& waiting = waiting_[call];
    waiting.inputs.resize(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == kNoTensor || program_.tensors[inputs[i]].is_constant) continue;
      readers_[inputs[i]].emplace_back(call, i);
      ++waiting.missing;
    }
    if (waiting.missing == 0) ready_.push_back(call);
  }

  const ProgramDef& program_;
  std::unordered_map<CallId, Waiting> waiting_;
  std::unordered_map<TensorId, std::vector<std::pair<CallId, size_t>>> readers_;
  std::vector<CallId> ready_;
};

class CaptureProbe final : public Probe {
 public:
  CaptureProbe(const Executor& executor, std::span<const TensorView> inputs,
               const CaptureOptions& options, CaptureSink sink)
      : program_(executor.program()),
        wanted_(program_.calls.size(), options.calls.empty()),
        sink_(sink),
        aliases_(executor, inputs) {
    for (const CallId call : options.calls) {
      if (call < 0 || call >= std::ssize(wanted_)) ThrowInvalid("there is no call {}", call);
      wanted_[call] = true;
    }
    EmitReadyAliases();
  }

  bool wants_values() const override { return true; }

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    run();
    if (event.op == nullptr) return;
    if (event.rows) return CopyRows(event.op->output(0), *event.rows, StageOf(event).outputs[0]);
    FinishChain();
    CapturedCall captured{event.call};
    for (const TensorView& output : event.op->outputs) {
      captured.outputs.push_back(DenseCopy(output));
    }
    Emit(captured);
    EmitReadyAliases();
  }

  void FinishChain() {
    for (const CapturedCall& stage : chain_) {
      Emit(stage);
      EmitReadyAliases();
    }
    chain_.clear();
  }

 private:
  CapturedCall& StageOf(const CallEvent& event) {
    const auto stage = std::find_if(chain_.begin(), chain_.end(), [&](const CapturedCall& known) {
      return known.call == event.call;
    });
    if (stage != chain_.end()) return *stage;
    const TensorView& output = event.op->output(0);
    chain_.push_back({event.call, {Tensor::Zeros(output.dtype, output.shape)}});
    return chain_.back();
  }

  void Emit(const CapturedCall& captured) {
    const Call& call = program_.calls[captured.call];
    for (size_t i = 0; i < captured.outputs.size(); ++i) {
      aliases_.Offer(call.outputs[i], captured.outputs[i]);
    }
    if (wanted_[captured.call]) sink_(captured);
  }

  void EmitReadyAliases() {
    while (std::optional<CapturedCall> alias = aliases_.TakeReady()) Emit(*alias);
  }

  const ProgramDef& program_;
  std::vector<bool> wanted_;
  CaptureSink sink_;
  AliasCalls aliases_;
  std::vector<CapturedCall> chain_;  // The stages whose strips are still arriving.
};

}  // namespace

void RunAndCapture(Executor& executor, std::span<const TensorView> inputs,
                   const CaptureOptions& options, CaptureSink sink, const StopSignal& stop) {
  CaptureProbe probe(executor, inputs, options, sink);
  executor.Run(inputs, &probe, stop);
  probe.FinishChain();
}

}  // namespace lamina
