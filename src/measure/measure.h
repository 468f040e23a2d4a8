#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "lamina/measure_options.h"
#include "measure/feed.h"
#include "measure/samples.h"
#include "runtime/executor.h"

namespace lamina {

// Called between timed spans, at most ten times a second.
using ProgressCallback = std::function<void(std::string_view what, int64_t done, int64_t total)>;

// What is measured. The feed is rewound first, and is left wherever the last run put it.
struct Workload {
  Executor& executor;
  ThreadPool& pool;  // The executor's.
  Feed& feed;
  const StopSignal& stop;
  ProgressCallback progress;  // May be empty.
  // The cores that the pool was pinned to, if any. The caller is held on the first meanwhile.
  std::vector<int> cores;
  // For tests: a profile reads its times here, and kernels of known duration move it on.
  const int64_t* simulated_ns = nullptr;
};

// Both check their options first, so those may come from anywhere.
BenchSamples MeasureLatency(const Workload& workload, const BenchOptions& options);
ProfileSamples MeasureProfile(const Workload& workload, const ProfileOptions& options);

}  // namespace lamina
