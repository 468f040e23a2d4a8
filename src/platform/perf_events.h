#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "platform/io/descriptor.h"

namespace lamina::platform {

enum class PerfEvent : uint8_t {
  kCycles,
  kInstructions,
  kCacheMisses,
  kPageFaults,
  kContextSwitches,
};
inline constexpr size_t kPerfEventCount = 5;

// An event as perf_event_open takes it.
struct PerfEventCode {
  uint32_t type = 0;
  uint64_t config = 0;
  bool counts_kernel = false;
};

// The counts of events that were opened together, in that order.
struct PerfReading {
  uint64_t size = 0;
  uint64_t enabled_ns = 0;  // While the thread ran,
  uint64_t running_ns = 0;  // and while the events also had hardware to count them.
  std::array<uint64_t, kPerfEventCount> values{};
};

// The system calls, which tests replace.
class PerfDriver {
 public:
  virtual ~PerfDriver() = default;

  // `leader` is the first event of the group to join, or null.
  virtual Result<Descriptor> Open(const PerfEventCode& code, int thread, const Descriptor* leader);
  virtual PerfReading Read(const Descriptor& leader);  // Its size is 0 if that fails.
};

// Counts events on some threads of this process, whichever kinds of core they run on.
class PerfCounters {
 public:
  using Counts = std::array<double, kPerfEventCount>;  // By PerfEvent.

  // `threads` are the system's ids.
  PerfCounters(const std::vector<int>& threads, PerfDriver& driver);

  // The sums over all threads, so far.
  Counts Read();

  // Whether all readings so far are complete for this event.
  bool IsAvailable(PerfEvent event) const { return available_[static_cast<size_t>(event)]; }

 private:
  // Events of one thread that are read together.
  struct Group {
    std::vector<Descriptor> descriptors;
    std::vector<PerfEvent> events;
  };
  // The same events, with a group for each counting unit that the thread may meet.
  using GroupSet = std::vector<Group>;

  void AddToGroup(Group& group, PerfEvent event, const PerfEventCode& code, int thread);
  void ReadSet(const GroupSet& set, Counts& counts);
  void GiveUp(const Group& group);

  PerfDriver& driver_;
  std::vector<GroupSet> sets_;
  std::array<bool, kPerfEventCount> available_{};
};

// The command that lifts the ban, if the system forbids this user to count anything.
std::optional<std::string> HowToAllowCounters(PerfDriver& driver);

}  // namespace lamina::platform
