#pragma once

#include <vector>

#include "base/stop_signal.h"
#include "lamina/measure_options.h"
#include "measure/clock.h"
#include "measure/ledger.h"

namespace lamina {

// Repeats each kernel where the run reaches it, and charges the ledger the mean of the repeats.
// The run computes the same values as any other.
class IsolatingProbe final : public Probe {
 public:
  IsolatingProbe(const ProgramDef& program, const TickClock& clock, Ledger& ledger,
                 const ProfileOptions& options, const StopSignal& stop);

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override;
  void OnDeviceSpan(const DeviceSpan& span) override;

 private:
  // Keeps what a call destroys of its own operands: an input that it overwrites, or the bounds
  // that it lowers to its output shapes. Returns whether there is any such thing.
  bool SaveOperands(const CallEvent& event);
  void RestoreOperands(const CallEvent& event) const;
  int64_t TimeRepeats(const CallEvent& event, FunctionRef<void()> run, bool restores) const;

  const ProgramDef& program_;
  const TickClock& clock_;
  Ledger& ledger_;
  const StopSignal& stop_;
  int64_t number_;
  int64_t least_ns_;
  std::span<std::byte> overwritten_;
  std::vector<std::byte> saved_bytes_;
  std::vector<Shape> saved_shapes_;
};

}  // namespace lamina
