#include "measure/counting_probe.h"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace lamina {
namespace {

uint32_t CounterBit(Counter counter) { return 1U << static_cast<int>(counter); }
bool IsHardwareCounter(Counter counter) { return counter < Counter::kPageFaults; }

int OpenPerfEvent(Counter counter, int thread, int leader) {
  constexpr std::array<uint64_t, kCounterCount> kConfigs = {
      PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CACHE_MISSES,
      PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_CONTEXT_SWITCHES};
  perf_event_attr attributes{};
  attributes.size = sizeof(attributes);
  attributes.type = IsHardwareCounter(counter) ? PERF_TYPE_HARDWARE : PERF_TYPE_SOFTWARE;
  attributes.config = kConfigs[static_cast<size_t>(counter)];
  attributes.read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attributes.exclude_hv = 1;
  // Threads are switched inside the kernel. Leaving that out is always allowed, but would read 0.
  attributes.exclude_kernel = counter == Counter::kContextSwitches ? 0 : 1;
  return static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, thread, -1, leader, PERF_FLAG_FD_CLOEXEC));
}

}  // namespace

CountingProbe::CountingProbe(const ProgramDef& program, const ThreadPool& pool)
    : totals_(program.calls.size()) {
  std::vector<int> threads = pool.WorkerThreadIds();
  threads.push_back(0);  // The caller.
  for (const int thread : threads) {
    // Apart, because a group counts nothing while one of its members has no hardware to run on.
    OpenGroup(thread, {Counter::kCycles, Counter::kInstructions, Counter::kCacheMisses});
    OpenGroup(thread, {Counter::kPageFaults, Counter::kContextSwitches});
  }
}

CountingProbe::~CountingProbe() {
  for (const int descriptor : descriptors_) close(descriptor);
}

void CountingProbe::OpenGroup(int thread, std::initializer_list<Counter> counters) {
  Group group;
  for (const Counter counter : counters) {
    const int descriptor = OpenPerfEvent(counter, thread, group.leader);
    if (descriptor < 0) {
      available_ &= ~CounterBit(counter);  // A sum over some of the threads would mislead.
      continue;
    }
    descriptors_.push_back(descriptor);
    if (group.leader < 0) group.leader = descriptor;
    group.counters.push_back(counter);
  }
  if (group.leader >= 0) groups_.push_back(std::move(group));
}

CountingProbe::Counts CountingProbe::Read() {
  Counts counts{};
  for (const Group& group : groups_) {
    struct {
      uint64_t size, enabled_ns, running_ns;
      std::array<uint64_t, kCounterCount> values;
    } reading{};
    const bool complete =
        read(group.leader, &reading, sizeof(reading)) > 0 && reading.size == group.counters.size();
    // Hardware that is shared with another program in turns would miss whole calls.
    const bool starved = reading.enabled_ns > 2 * reading.running_ns + 1'000'000;
    for (size_t i = 0; i < group.counters.size(); ++i) {
      if (!complete || starved) available_ &= ~CounterBit(group.counters[i]);
      counts[static_cast<size_t>(group.counters[i])] += static_cast<double>(reading.values[i]);
    }
  }
  return counts;
}

void CountingProbe::OnCall(const CallEvent& event, FunctionRef<void()> run) {
  const Counts before = Read();
  run();
  const Counts after = Read();
  for (size_t i = 0; i < kCounterCount; ++i) totals_[event.call][i] += after[i] - before[i];
}

void CountingProbe::Export(int64_t runs, ProfileSamples& samples) const {
  samples.counters_available = available_;
  // Some hypervisors accept hardware counters, and never advance them.
  const bool hardware_counts =
      std::any_of(totals_.begin(), totals_.end(),
                  [](const Counts& counts) { return counts[0] + counts[1] + counts[2] > 0; });
  for (size_t i = 0; i < kCounterCount; ++i) {
    const auto counter = static_cast<Counter>(i);
    if (IsHardwareCounter(counter) && !hardware_counts) {
      samples.counters_available &= ~CounterBit(counter);
    }
    if ((samples.counters_available & CounterBit(counter)) == 0) continue;
    for (CallSamples& call : samples.calls) {
      call.counters[i] = totals_[call.call][i] / static_cast<double>(runs);
    }
  }
}

}  // namespace lamina
