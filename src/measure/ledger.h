#pragma once

#include <span>
#include <vector>

#include "measure/samples.h"
#include "runtime/probe.h"

namespace lamina {

// What the timing probe writes down, in clock ticks.
struct ProbeEvent {
  enum class Kind : uint8_t { kCall, kEnter, kLeave, kInstruction };

  int64_t start = 0;
  int64_t end = 0;  // Only of calls.
  int64_t live_bytes = 0;
  int32_t id = 0;  // The call, function or opcode.
  Kind kind = Kind::kCall;
};

// The ticks that one kind of thing took, run by run. Things that never run take no room.
class Accounts {
 public:
  struct Account {
    double count = 0;         // In all runs.
    double ticks = 0;         // In the current run.
    std::vector<float> runs;  // Ticks in each finished run.
  };

  explicit Accounts(size_t size) : accounts_(size) {}

  Account& operator[](size_t id) { return accounts_[id]; }
  const Account& operator[](size_t id) const { return accounts_[id]; }
  int32_t size() const { return static_cast<int32_t>(accounts_.size()); }

  void CloseRun();
  std::vector<float> Microseconds(size_t id, double us_per_tick) const;

 private:
  std::vector<Account> accounts_;
  size_t run_count_ = 0;
};

// Turns events into self times by call, function and opcode. No tick is charged twice.
class Ledger {
 public:
  explicit Ledger(const ProgramDef& program);

  // A run's events in order, in as many pieces as the caller likes. It does not allocate.
  void Add(std::span<const ProbeEvent> events);
  // Charges the time in [from, to) during which a device worked to its calls, and takes it from
  // those among `events` that the host was in meanwhile. Ticks are nanoseconds. Sorts `spans`.
  void AddDeviceSpans(std::span<DeviceSpan> spans, std::span<const ProbeEvent> events, int64_t from,
                      int64_t to);
  // For a call that was timed in another way than by events.
  void Charge(CallId call, double ticks, int count);
  void CloseRun();

  // Sets the calls, functions and opcodes of `samples`.
  void Export(double us_per_tick, ProfileSamples& samples) const;

 private:
  struct Frame {
    FunctionId function;
    int64_t entered;
  };

  void SwitchFunction(const ProbeEvent& event);
  void EndInstruction(int64_t now);

  Accounts calls_;
  Accounts functions_;
  Accounts opcodes_;
  std::vector<double> inclusive_ticks_;  // These three are summed over all runs.
  std::vector<double> device_ticks_;
  std::vector<double> queued_ticks_;
  std::vector<int> open_frames_;  // By function.
  std::vector<Frame> stack_;
  int64_t last_switch_ = 0;
  int32_t opcode_ = -1;
  int64_t opcode_start_ = 0;
  double run_count_ = 0;
  CallId prefix_calls_ = 0;  // Those that the VM leaves to the graph executor.
};

}  // namespace lamina
