#include "measure/counting_probe.h"

#include <algorithm>

#include "platform/threads.h"

namespace lamina {
namespace {

static_assert(kCounterCount == platform::kPerfEventCount, "both enumerations have one order");

bool IsHardwareCounter(Counter counter) { return counter < Counter::kPageFaults; }

std::vector<int> ThreadsOf(const ThreadPool& pool) {
  std::vector<int> threads = pool.WorkerThreadIds();
  threads.push_back(platform::CurrentThreadId());
  return threads;
}

}  // namespace

CountingProbe::CountingProbe(const ProgramDef& program, const ThreadPool& pool)
    : counters_(ThreadsOf(pool), driver_), totals_(program.calls.size()) {}

void CountingProbe::OnCall(const CallEvent& event, FunctionRef<void()> run) {
  const Counts before = counters_.Read();
  run();
  const Counts after = counters_.Read();
  for (size_t i = 0; i < kCounterCount; ++i) totals_[event.call][i] += after[i] - before[i];
}

void CountingProbe::Export(int64_t runs, ProfileSamples& samples) const {
  // Some hypervisors accept hardware counters, and never advance them.
  const bool hardware_counts =
      std::any_of(totals_.begin(), totals_.end(),
                  [](const Counts& counts) { return counts[0] + counts[1] + counts[2] > 0; });
  for (size_t i = 0; i < kCounterCount; ++i) {
    if (!counters_.IsAvailable(static_cast<platform::PerfEvent>(i))) continue;
    if (IsHardwareCounter(static_cast<Counter>(i)) && !hardware_counts) continue;
    samples.counters_available |= 1U << i;
    for (CallSamples& call : samples.calls) {
      call.counters[i] = totals_[call.call][i] / static_cast<double>(runs);
    }
  }
}

}  // namespace lamina
