#include "platform/perf_events.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "platform/board.h"
#include "platform/system_files.h"

namespace lamina::platform {
namespace {

constexpr PerfEventCode kPageFaultsCode = {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS};

constexpr std::array kHardwareEvents = {PerfEvent::kCycles, PerfEvent::kInstructions,
                                        PerfEvent::kCacheMisses};
using HardwareCodes = std::array<PerfEventCode, kHardwareEvents.size()>;

// With a unit's number in their upper halves, generic events count on that unit.
HardwareCodes GenericCodes(uint64_t unit) {
  return {{{PERF_TYPE_HARDWARE, unit << 32 | PERF_COUNT_HW_CPU_CYCLES},
           {PERF_TYPE_HARDWARE, unit << 32 | PERF_COUNT_HW_INSTRUCTIONS},
           {PERF_TYPE_HARDWARE, unit << 32 | PERF_COUNT_HW_CACHE_MISSES}}};
}

// The kernels of most boards and phones are too old for that on ARM. These are the architecture's
// CPU_CYCLES, INST_RETIRED and L1D_CACHE_REFILL, which the generic events stand for there.
HardwareCodes ArmCodes(uint32_t unit) { return {{{unit, 0x11}, {unit, 0x08}, {unit, 0x03}}}; }

// Hybrid and big.LITTLE chips have a counting unit for each kind of core, and an event counts only
// while its thread is on a core of its own unit.
std::vector<HardwareCodes> CodesOfEachCoreUnit() {
  const std::string devices = "/sys/bus/event_source/devices/";
  std::vector<HardwareCodes> codes;
  for (const std::string& name : ListSystemFolder(devices)) {
    // Units outside the cores have no such file, and that of cores which are switched off is blank.
    const std::string cores = ReadSystemFile(devices + name + "/cpus");
    if (cores.find_first_of("0123456789") == std::string::npos) continue;
    const auto unit = static_cast<uint32_t>(ReadSystemNumber(devices + name + "/type"));
    codes.push_back(name.starts_with("armv") ? ArmCodes(unit) : GenericCodes(unit));
  }
  if (codes.size() < 2) return {GenericCodes(0)};
  return codes;
}

}  // namespace

Result<Descriptor> PerfDriver::Open(const PerfEventCode& code, int thread,
                                    const Descriptor* leader) {
  perf_event_attr attributes{};
  attributes.size = sizeof(attributes);
  attributes.type = code.type;
  attributes.config = code.config;
  attributes.read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attributes.exclude_hv = 1;
  attributes.exclude_kernel = code.counts_kernel ? 0 : 1;
  return Opened(
      static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, /*cpu=*/-1,
                               leader != nullptr ? leader->get() : -1, PERF_FLAG_FD_CLOEXEC)));
}

PerfReading PerfDriver::Read(const Descriptor& leader) {
  PerfReading reading;
  return read(leader.get(), &reading, sizeof(reading)) > 0 ? reading : PerfReading();
}

PerfCounters::PerfCounters(const std::vector<int>& threads, PerfDriver& driver) : driver_(driver) {
  available_.fill(true);
  const std::vector<HardwareCodes> units = CodesOfEachCoreUnit();
  for (const int thread : threads) {
    GroupSet& hardware = sets_.emplace_back();
    for (const HardwareCodes& codes : units) {
      Group& group = hardware.emplace_back();
      for (size_t i = 0; i < codes.size(); ++i) {
        AddToGroup(group, kHardwareEvents[i], codes[i], thread);
      }
    }
    // Apart, because a group counts nothing while one of its members has no hardware to run on.
    Group& software = sets_.emplace_back().emplace_back();
    AddToGroup(software, PerfEvent::kPageFaults, kPageFaultsCode, thread);
    // Threads are switched inside the kernel. Leaving that out is always allowed, but would read 0.
    AddToGroup(software, PerfEvent::kContextSwitches,
               {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, /*counts_kernel=*/true},
               thread);
  }
}

void PerfCounters::AddToGroup(Group& group, PerfEvent event, const PerfEventCode& code,
                              int thread) {
  Result<Descriptor> opened =
      driver_.Open(code, thread, group.descriptors.empty() ? nullptr : &group.descriptors.front());
  if (opened.error) {
    available_[static_cast<size_t>(event)] = false;  // A sum over some threads would mislead.
    return;
  }
  group.descriptors.push_back(std::move(opened.value));
  group.events.push_back(event);
}

PerfCounters::Counts PerfCounters::Read() {
  Counts counts{};
  for (const GroupSet& set : sets_) ReadSet(set, counts);
  return counts;
}

void PerfCounters::ReadSet(const GroupSet& set, Counts& counts) {
  uint64_t enabled_ns = 0;
  uint64_t running_ns = 0;
  for (const Group& group : set) {
    if (group.events.empty()) continue;
    const PerfReading reading = driver_.Read(group.descriptors.front());
    if (reading.size != group.events.size()) GiveUp(group);
    enabled_ns = std::max(enabled_ns, reading.enabled_ns);
    running_ns += reading.running_ns;
    for (size_t i = 0; i < group.events.size(); ++i) {
      counts[static_cast<size_t>(group.events[i])] += static_cast<double>(reading.values[i]);
    }
  }
  // Hardware that is shared with another program in turns would miss whole calls.
  if (enabled_ns <= 2 * running_ns + 1'000'000) return;
  for (const Group& group : set) GiveUp(group);
}

void PerfCounters::GiveUp(const Group& group) {
  for (const PerfEvent event : group.events) available_[static_cast<size_t>(event)] = false;
}

std::optional<std::string> HowToAllowCounters(PerfDriver& driver) {
  const std::error_code error = driver.Open(kPageFaultsCode, /*thread=*/0, nullptr).error;
  if (error != std::errc::permission_denied) return std::nullopt;
  return IsAndroid() ? "setprop security.perf_harden 0" : "sysctl kernel.perf_event_paranoid=2";
}

}  // namespace lamina::platform
