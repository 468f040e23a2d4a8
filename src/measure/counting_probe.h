#pragma once

#include <vector>

#include "base/thread_pool.h"
#include "measure/samples.h"
#include "platform/perf_events.h"
#include "runtime/probe.h"

namespace lamina {

// Counts perf events during each call, on the calling thread and all of the pool's. Reading them
// takes system calls, so it is never attached to a run that is timed.
class CountingProbe final : public Probe {
 public:
  CountingProbe(const ProgramDef& program, const ThreadPool& pool);

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override;

  // Sets the counters of `samples` and of its calls, as means over `runs`.
  void Export(int64_t runs, ProfileSamples& samples) const;

 private:
  using Counts = platform::PerfCounters::Counts;

  platform::PerfDriver driver_;
  platform::PerfCounters counters_;
  std::vector<Counts> totals_;  // By CallId.
};

}  // namespace lamina
