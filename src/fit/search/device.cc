#include "fit/search/device.h"

#include <algorithm>

namespace lamina::fit {
namespace {

constexpr double kTimingUs = 3e5;
constexpr double kProofUs = 1e6;
constexpr int64_t kLeastRuns = 7;
constexpr int64_t kMostRuns = 300;

int64_t RunsWithin(double time_us, double latency_us) {
  return std::clamp(static_cast<int64_t>(time_us / std::max(latency_us, 1.0)), kLeastRuns,
                    kMostRuns);
}

}  // namespace

int Device::threads() const {
  const BuildOptions& build = problem_.options.build;
  return build.threads > 0 ? build.threads : build.machine.threads();
}

Measurement Device::Measure(const Program& program, Effort effort) const {
  Module module(program, {.machine = problem_.options.build.machine,
                          .threads = threads(),
                          .cores = problem_.options.cores,
                          .control = {.timeout_seconds = host_.control().timeout_seconds,
                                      .interrupted = host_.control().interrupted}});
  SetInputs(module, problem_.timing_inputs);
  const double first_us = module.Benchmark({.repeat = 2, .number = 1}).min_us;
  // Spans of a tenth of a millisecond or more, so that reading the clock does not count.
  const auto number = static_cast<int64_t>(100 / std::max(first_us, 0.1)) + 1;
  const int64_t spans = RunsWithin(effort == Effort::kProof ? kProofUs : kTimingUs, first_us);
  Measurement measurement{module.Benchmark({.repeat = spans, .number = number}).median_us};
  if (effort != Effort::kTime || !program.has_plan()) {
    const Report report = Profile(module, {.runs = RunsWithin(kTimingUs / 2, first_us)});
    measurement.rows = report.data<ProfileReport>().kernels;
    measurement.total_bytes = report.data<ProfileReport>().total_bytes();
  }
  if (program.has_plan()) {
    measurement.total_bytes = PlannedMemory(program, threads()).data<MemoryReport>().total_bytes();
  }
  return measurement;
}

}  // namespace lamina::fit
