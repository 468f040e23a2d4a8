#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "capi/inputs.h"
#include "capi/outputs.h"
#include "capi/recorder.h"
#include "capi/sizes.h"
#include "runtime/decoder/stepper.h"

namespace lamina::capi {

// A program with all that one thread needs to run it.
class Instance {
 public:
  // With null `lent_memory`, it allocates its own.
  Instance(std::shared_ptr<const VerifiedProgram> program, const InstanceSizes& sizes,
           std::span<std::byte> lent_memory);
  ~Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  Inputs& inputs() { return inputs_; }
  Outputs& outputs() { return outputs_; }
  const Outputs& outputs() const { return outputs_; }

  void Run();
  std::span<const float> Feed(std::span<const int64_t> tokens);
  void Reset();
  void Cancel() { cancelled_ = true; }

  void Record(size_t runs);
  bool is_recording() const { return recorder_ != nullptr; }
  const Recorder& recorder() const;  // Throws unless it is recording.
  std::string RecordedJson() const;

 private:
  std::unique_ptr<Executor> MakeOwnExecutor(std::span<std::byte> memory);
  // Does the work of one recorded run, unless it is cancelled.
  void Execute(FunctionRef<void(Probe* probe, const StopSignal& stop)> work);

  std::shared_ptr<const VerifiedProgram> verified_;
  const ProgramDef& program_;
  std::shared_ptr<std::byte> own_memory_;
  std::span<std::byte> memory_;
  Inputs inputs_;
  Outputs outputs_;
  ThreadPool pool_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<DecoderStepper> stepper_;  // Of a decoder.
  std::unique_ptr<Recorder> recorder_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace lamina::capi
