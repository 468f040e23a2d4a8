#include <algorithm>
#include <cstring>

#include "base/options/option_table.h"
#include "measure/clock.h"
#include "measure/measure.h"
#include "measure/stage.h"
#include "program/state.h"

namespace lamina {
namespace {

void CheckBenchOptions(const BenchOptions& options) {
  CheckOptions(options);
  if (options.period_ms > 0) {
    CheckOptionRange({.name = "repeat x number, when paced,", .most = kMostBenchSamples},
                     static_cast<double>(options.repeat * options.number));
  }
}

class SpanTimer {
 public:
  SpanTimer(const Workload& workload, bool end_to_end)
      : workload_(workload),
        end_to_end_(end_to_end),
        is_state_output_(PlannedStateOutputs(workload.executor.program())) {}

  // In microseconds.
  double Time(int64_t runs) {
    const int64_t start = SteadyNanoseconds();
    for (int64_t run = 1; run <= runs; ++run) {
      if (end_to_end_) {
        RunWithCopies();
      } else {
        workload_.executor.Run(workload_.feed.inputs(), nullptr, workload_.stop);
      }
      workload_.feed.Advance(workload_.executor.outputs());
      if (run % 256 == 0) workload_.stop.Check();
    }
    return static_cast<double>(SteadyNanoseconds() - start) / 1e3;
  }

 private:
  void RunWithCopies() {
    const std::span<const TensorView> given = workload_.feed.inputs();
    inputs_.resize(given.size());
    views_.assign(given.begin(), given.end());
    for (size_t i = 0; i < given.size(); ++i) {
      if (workload_.feed.is_planned_state(static_cast<int32_t>(i))) continue;
      const int64_t size = given[i].size_bytes();
      if (!inputs_[i].defined() || inputs_[i].size_bytes() < size) {
        inputs_[i] = Tensor::Uninitialized(given[i].dtype, given[i].shape);
      }
      views_[i].data = inputs_[i].data();
      if (size > 0) std::memcpy(views_[i].data, given[i].data, size);
    }
    workload_.executor.Run(views_, nullptr, workload_.stop);
    outputs_.clear();
    for (size_t i = 0; i < is_state_output_.size(); ++i) {
      if (is_state_output_[i]) continue;
      const TensorView& output = workload_.executor.outputs()[i];
      outputs_.push_back(Tensor::Copy(output.dtype, output.shape, output.data));
    }
  }

  const Workload& workload_;
  bool end_to_end_;
  std::vector<bool> is_state_output_;  // State stays where it is.
  std::vector<Tensor> inputs_;
  std::vector<TensorView> views_;
  std::vector<Tensor> outputs_;
};

// One sample, raising `number` as TVM does until a span is long enough.
double TakeLongSample(SpanTimer& timer, const BenchOptions& options, int64_t& number) {
  const double least_us = options.min_repeat_ms * 1e3;
  for (int64_t zero_spans = 0;;) {
    const auto runs = static_cast<double>(number);
    const double span_us = timer.Time(number);
    if (span_us == 0) ++zero_spans;
    const bool gives_up = runs >= kMostRunsPerSpan ||
                          (span_us == 0 && zero_spans >= options.limit_zero_time_iterations);
    if (span_us >= least_us || gives_up) return span_us / runs;
    if (span_us == 0) continue;
    const double raised = std::max(least_us / (span_us / runs) + 1, 1.618 * runs);
    number = static_cast<int64_t>(std::min(raised, kMostRunsPerSpan));
  }
}

}  // namespace

BenchSamples MeasureLatency(const Workload& workload, const BenchOptions& options) {
  CheckBenchOptions(options);
  MeasureStage stage(workload, options.period_ms);
  SpanTimer timer(workload, options.end_to_end);
  timer.Time(1);
  workload.feed.Rewind();

  const bool paced = options.period_ms > 0;
  const int64_t samples_per_repeat = paced ? options.number : 1;
  BenchSamples samples;
  samples.number = paced ? 1 : options.number;
  int64_t missed = 0;
  stage.Open();
  for (int64_t repeat = 0; repeat < options.repeat; ++repeat) {
    for (int64_t i = 0; i < samples_per_repeat; ++i) {
      stage.BeforeSpan();
      const double time = paced ? timer.Time(1) : TakeLongSample(timer, options, samples.number);
      missed += stage.AfterSpan() ? 1 : 0;
      samples.samples_us.push_back(time);
      stage.ShowProgress("timing", std::ssize(samples.samples_us),
                         options.repeat * samples_per_repeat);
    }
    if (repeat % options.repeats_to_cooldown == 0) stage.Sleep(options.cooldown_interval_ms);
  }
  samples.conditions = stage.Close();
  samples.conditions.missed_deadlines = missed;
  return samples;
}

}  // namespace lamina
