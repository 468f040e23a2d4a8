#include "capi/instance.h"

#include "base/memory.h"
#include "capi/boundary.h"
#include "capi/contents.h"
#include "capi/recorded_json.h"
#include "platform/sanitizer.h"
#include "program/decoder.h"
#include "runtime/graph/graph_executor.h"

namespace lamina::capi {
namespace {

std::byte* CheckedMemory(std::span<std::byte> memory, const InstanceSizes& sizes) {
  if (reinterpret_cast<uintptr_t>(memory.data()) % kAlignment != 0) {
    ThrowInvalid("the memory must be aligned to {} bytes", kAlignment);
  }
  if (memory.size() < static_cast<size_t>(sizes.memory_bytes)) {
    ThrowInvalid("the memory has {} bytes, and the program needs {} with .threads = {}",
                 memory.size(), sizes.memory_bytes, sizes.threads);
  }
  return memory.data();
}

}  // namespace

Instance::Instance(std::shared_ptr<const VerifiedProgram> program, const InstanceSizes& sizes,
                   std::span<std::byte> lent_memory)
    : verified_(std::move(program)),
      program_(verified_->def()),
      own_memory_(lent_memory.data() == nullptr ? AllocateBytes(sizes.memory_bytes) : nullptr),
      memory_(own_memory_ != nullptr ? own_memory_.get() : CheckedMemory(lent_memory, sizes),
              sizes.memory_bytes),
      inputs_(program_, memory_.subspan(sizes.executor_bytes)),
      outputs_(program_),
      pool_(sizes.threads),
      executor_(MakeOwnExecutor(memory_.first(sizes.executor_bytes))) {
  if (program_.decoder) stepper_ = std::make_unique<DecoderStepper>(*executor_, inputs_.views());
}

Instance::~Instance() {
  stepper_.reset();
  executor_.reset();
  ASAN_UNPOISON_MEMORY_REGION(memory_.data(), memory_.size());  // The VM marks what is free.
}

// Loading has refused a program that needs what is not linked.
std::unique_ptr<Executor> Instance::MakeOwnExecutor(std::span<std::byte> memory) {
  const auto make_host = [&](std::span<void* const> handles) {
    if (!program_.plan) return LinkedContents().vm.make(verified_, pool_, handles, memory);
    return MakeGraphExecutorIn({memory, outputs_.places()}, verified_, pool_, handles);
  };
  if (program_.device == DeviceKind::kCpu) return make_host({});
  return LinkedContents().make_device_executor(program_, make_host);
}

void Instance::Run() {
  if (stepper_ != nullptr) ThrowInvalid("the program is a decoder: call lamina_instance_feed");
  for (size_t index = 0; index < program_.inputs.size(); ++index) inputs_.RequireSet(index);
  outputs_.Prepare(inputs_.views(), memory_);
  Execute([this](Probe* probe, const StopSignal& stop) {
    executor_->Run(inputs_.views(), probe, stop);
  });
  outputs_.Deliver(executor_->outputs());
  inputs_.Carry(executor_->outputs());
}

std::span<const float> Instance::Feed(std::span<const int64_t> tokens) {
  const DecoderDef& decoder = RequireDecoder(program_);
  for (int index = 0; index < std::ssize(program_.inputs); ++index) {
    if (index == decoder.tokens || index == decoder.length) continue;
    inputs_.RequireSet(index);
    stepper_->SetInput(index, inputs_.views()[index]);
  }
  std::span<const float> logits;
  Execute(
      [&](Probe* probe, const StopSignal& stop) { logits = stepper_->Feed(tokens, probe, stop); });
  return logits;
}

void Instance::Execute(FunctionRef<void(Probe*, const StopSignal&)> work) {
  if (cancelled_.exchange(false)) throw Cancelled();
  if (recorder_ != nullptr) recorder_->BeginRun();
  try {
    work(recorder_.get(), StopSignal(0, [this] { return cancelled_.load(); }));
  } catch (const Error&) {
    if (!cancelled_) throw;
  }
  if (cancelled_.exchange(false)) throw Cancelled();
  if (recorder_ != nullptr) recorder_->FinishRun();
}

void Instance::Reset() {
  if (stepper_ != nullptr) return stepper_->Reset();  // It need not clear its cache.
  inputs_.ResetStates();
}

void Instance::Record(size_t runs) {
  recorder_ = runs > 0 ? std::make_unique<Recorder>(program_, pool_.threads(), runs) : nullptr;
}

const Recorder& Instance::recorder() const {
  if (recorder_ == nullptr) ThrowInvalid("no times are kept: call lamina_instance_record first");
  return *recorder_;
}

std::string Instance::RecordedJson() const {
  ProfileReport report = recorder().Report(executor_->memory_use());
  for (size_t index = 0; index < program_.inputs.size(); ++index) {
    const Shape& shape = inputs_.views()[index].shape;
    if (!shape.is_static()) continue;  // A decoder's tokens.
    report.setting.input_shapes.push_back(program_.inputs[index].name + "=" + shape.ToString());
  }
  return RecordedProfileJson(report);
}

}  // namespace lamina::capi
