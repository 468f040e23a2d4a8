#pragma once

#include <vector>

#include "measure/clock.h"
#include "measure/ledger.h"

namespace lamina {

// All that happened in one run, or in its beginning.
struct RunRecord {
  int64_t start = 0;
  int64_t end = 0;
  bool truncated = false;
  std::vector<ProbeEvent> events;
  std::vector<DeviceSpan> device_spans;
};

// Sets the three timeline fields of `samples`.
void ExportTimeline(const RunRecord& record, double us_per_tick, ProfileSamples& samples);

// Reads the clock and appends to a log, and does nothing else until the run is over.
class TimingProbe final : public Probe {
 public:
  // The log is sized for `expected_events` in a run. A run that fills it pauses, between calls, to
  // pass it to the ledger.
  TimingProbe(const TickClock& clock, Ledger& ledger, int64_t expected_events, bool instructions);

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override;
  void OnEnterFunction(FunctionId function) override { Mark(ProbeEvent::Kind::kEnter, function); }
  void OnLeaveFunction(FunctionId function) override { Mark(ProbeEvent::Kind::kLeave, function); }
  bool wants_instructions() const override { return instructions_; }
  void OnInstruction(Opcode opcode) override {
    Mark(ProbeEvent::Kind::kInstruction, static_cast<int32_t>(opcode));
  }
  void OnDeviceSpan(const DeviceSpan& span) override;

  // Passes the run that lasted from `start` to `end` to the ledger and, if not null, to `record`.
  void FinishRun(int64_t start, int64_t end, RunRecord* record);

  // What OnCall adds to a call, measured on calls that do nothing.
  double MeasureNanosecondsPerCall();

 private:
  void Mark(ProbeEvent::Kind kind, int32_t id) { Append({clock_.Now(), 0, 0, id, kind}); }
  void Append(const ProbeEvent& event) {
    *next_ = event;
    if (++next_ == log_end_) Spill();
  }
  void Spill();
  void ClearLog();

  TickClock clock_;
  Ledger& ledger_;
  bool instructions_;
  std::vector<ProbeEvent> log_;
  ProbeEvent* log_end_;
  ProbeEvent* next_;
  ProbeEvent* unread_;  // The first event that the ledger has not had.
  int64_t spilled_until_ = 0;
  std::vector<DeviceSpan> device_spans_;
};

}  // namespace lamina
