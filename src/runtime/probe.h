#pragma once

#include <optional>

#include "base/function_ref.h"
#include "program/program.h"

namespace lamina {

struct CallEvent {
  CallId call = 0;
  // With this run's shapes and pointers. Null for control flow, whose event covers only the
  // decision, not the function that it then calls.
  const Operation* op = nullptr;
  // Inside a chain a call has one event per strip, and only these output rows exist.
  std::optional<RowRange> rows;
  std::span<std::byte> workspace;
  int64_t live_bytes = 0;  // Intermediates and workspace that exist during the call.
};

// One piece of work in a device's queue. Times are on the host's steady clock.
struct DeviceSpan {
  enum class Kind { kKernel, kUpload, kDownload };

  CallId call = 0;
  Kind kind = Kind::kKernel;
  int64_t queued_ns = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

// How both executors report what they do. With no probe attached they pay one branch per call.
class Probe {
 public:
  virtual ~Probe() = default;

  // Stands in for the kernel call: the probe must call `run`, and may time it, repeat it or look at
  // its results. Repeating a kernel that works in place changes the run's values.
  virtual void OnCall(const CallEvent& event, FunctionRef<void()> run) = 0;

  // Whether it reads operands. Those on a device are then downloaded, and appear as host tensors.
  virtual bool wants_values() const { return false; }

  // Once for everything that the run put in a device's queue, before the run returns.
  virtual void OnDeviceSpan(const DeviceSpan& /*span*/) {}

  // The rest is called by the VM alone. Leaving follows entering only in a run that does not throw.
  virtual void OnEnterFunction(FunctionId /*function*/) {}
  virtual void OnLeaveFunction(FunctionId /*function*/) {}
  // Before every instruction, when `wants_instructions`. Each lasts until the next one, or until
  // the main function is left.
  virtual bool wants_instructions() const { return false; }
  virtual void OnInstruction(Opcode /*opcode*/) {}
};

}  // namespace lamina
