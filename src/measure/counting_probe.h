#pragma once

#include <array>
#include <vector>

#include "base/thread_pool.h"
#include "measure/samples.h"
#include "runtime/probe.h"

namespace lamina {

// Counts perf events during each call, on the calling thread and all of the pool's. Reading them
// takes system calls, so it is never attached to a run that is timed.
class CountingProbe final : public Probe {
 public:
  CountingProbe(const ProgramDef& program, const ThreadPool& pool);
  ~CountingProbe() override;
  CountingProbe(const CountingProbe&) = delete;
  CountingProbe& operator=(const CountingProbe&) = delete;

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override;

  // Sets the counters of `samples` and of its calls, as means over `runs`.
  void Export(int64_t runs, ProfileSamples& samples) const;

 private:
  using Counts = std::array<double, kCounterCount>;

  // Counters of one thread that are read together.
  struct Group {
    int leader = -1;
    std::vector<Counter> counters;
  };

  void OpenGroup(int thread, std::initializer_list<Counter> counters);
  Counts Read();

  std::vector<int> descriptors_;
  std::vector<Group> groups_;
  uint32_t available_ = (1U << kCounterCount) - 1;
  std::vector<Counts> totals_;  // By CallId.
};

}  // namespace lamina
