#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "base/options/option_table.h"
#include "measure/ceilings.h"
#include "measure/counting_probe.h"
#include "measure/isolating_probe.h"
#include "measure/measure.h"
#include "measure/stage.h"
#include "measure/survey.h"
#include "measure/timing_probe.h"
#include "platform/threads.h"

namespace lamina {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;
constexpr int64_t kWarmUpNs = kSecondNs / 20;
constexpr int64_t kMostWarmUpRuns = 1000;
constexpr int64_t kMostRowSamples = int64_t{1} << 26;  // Runs x rows, which take 256 MiB.

// Without a run count, runs go on for this long. The limits keep statistics meaningful for slow
// models, and samples small for fast ones.
constexpr int64_t kAutomaticNs = 2 * kSecondNs;
constexpr int64_t kAutomaticPacedNs = 6 * kSecondNs;
constexpr int64_t kLongestAutomaticNs = 20 * kSecondNs;
constexpr int64_t kFewestAutomaticRuns = 10;
constexpr int64_t kMostAutomaticRuns = 20'000;
constexpr int64_t kMostAutomaticRowSamples = int64_t{1} << 20;

void CheckProfileOptions(const ProfileOptions& options, const Executor& executor) {
  CheckOptions(options);
  const ProgramDef& program = executor.program();
  const int64_t rows = std::ssize(program.calls) + std::ssize(program.functions);
  if (options.runs * rows > kMostRowSamples) {
    ThrowOverLimit("{} runs of {} rows are too many to keep: ask for at most {}", options.runs,
                   rows, kMostRowSamples / rows);
  }
  if (options.instructions && executor.kind() != ExecutorKind::kVm) {
    ThrowInvalid("only the VM has instructions to time: choose it as the executor");
  }
  if (options.isolated && (options.instructions || options.period_ms > 0)) {
    ThrowInvalid("isolated kernels run in a hot loop, so they {}",
                 options.instructions ? "give no instruction times" : "cannot be paced");
  }
}

// Keeps the record of whichever run is nearest to the median, without keeping them all.
class TypicalRun {
 public:
  // `ticks` ends with the latest run. Returns where to record it, or null.
  RunRecord* Offer(const std::vector<double>& ticks) {
    if ((ticks.size() & (ticks.size() - 1)) == 0) {
      std::vector<double> sorted = ticks;
      const auto middle = sorted.begin() + (std::ssize(sorted) - 1) / 2;
      std::nth_element(sorted.begin(), middle, sorted.end());
      median_ = *middle;
    }
    if (std::abs(ticks.back() - median_) >= std::abs(kept_ - median_)) return nullptr;
    kept_ = ticks.back();
    return &record_;
  }

  const RunRecord& record() const { return record_; }

 private:
  RunRecord record_;
  double median_ = 0;
  double kept_ = std::numeric_limits<double>::infinity();
};

class Profiler {
 public:
  Profiler(const Workload& workload, const ProfileOptions& options)
      : workload_(workload),
        options_(options),
        program_(workload.executor.program()),
        stage_(workload, options.period_ms),
        clock_(program_.device != DeviceKind::kCpu, workload.simulated_ns),
        survey_(program_, options.instructions),
        ledger_(program_) {
    samples_.executor = workload.executor.kind();
  }

  ProfileSamples Measure() {
    const int64_t expected_events = Survey();
    RaiseCeilings(workload_.pool, survey_.largest_working_set(), samples_.ceilings);
    WarmUp();
    if (options_.isolated) {
      TimeIsolated();
    } else {
      TimeInPlace(expected_events);
    }
    DescribeCalls();
    RaiseCeilingsAgain();
    if (options_.counters) CountEvents();
    return std::move(samples_);
  }

 private:
  // Returns the events of a mean run.
  int64_t Survey() {
    const int64_t until = SteadyNanoseconds() + kSecondNs;
    int64_t frames = workload_.feed.frame_count();
    if (options_.runs > 0) frames = std::min(frames, options_.runs);
    int64_t runs = 0;
    do {
      stage_.ShowProgress("warming up", runs, frames);
      stage_.RunUntimed(&survey_);
    } while (++runs < frames && SteadyNanoseconds() < until);
    run_ns_ = std::max<int64_t>((SteadyNanoseconds() - until + kSecondNs) / runs, 1);
    return survey_.event_count() / runs;
  }

  // Fills the caches again, and lets the clock rate settle. A slow model needs neither.
  void WarmUp() {
    const int64_t start = SteadyNanoseconds();
    int64_t runs = 0;
    while (run_ns_ < kSecondNs && runs < kMostWarmUpRuns &&
           SteadyNanoseconds() - start < kWarmUpNs) {
      stage_.RunUntimed(nullptr);
      ++runs;
    }
    if (runs > 0) run_ns_ = std::max<int64_t>((SteadyNanoseconds() - start) / runs, 1);
    workload_.feed.Rewind();
  }

  struct TimedRun {
    int64_t start;
    int64_t end;
    double on_core_us;
    bool missed_deadline;

    double ticks() const { return static_cast<double>(end - start); }
  };

  TimedRun TimeRun(Probe* probe) {
    stage_.BeforeSpan();
    const std::span<const TensorView> inputs = workload_.feed.inputs();
    const int64_t cpu_start = platform::ThreadCpuNanoseconds();
    const int64_t start = clock_.Now();
    workload_.executor.Run(inputs, probe, workload_.stop);
    const int64_t end = clock_.Now();
    const double on_core_us =
        static_cast<double>(platform::ThreadCpuNanoseconds() - cpu_start) / 1e3;
    workload_.feed.Advance(workload_.executor.outputs());
    return {start, end, on_core_us, stage_.AfterSpan()};
  }

  int64_t TimeBudgetNs() const { return options_.period_ms > 0 ? kAutomaticPacedNs : kAutomaticNs; }

  int64_t MostRuns() const {
    if (options_.runs > 0) return options_.runs;
    return std::clamp(kMostAutomaticRowSamples / (std::ssize(program_.calls) + 1),
                      kFewestAutomaticRuns, kMostAutomaticRuns);
  }

  // The runs of each kind that follow one another: a whole sequence if there is time for it, so
  // that both kinds see the same frames.
  int64_t BlockLength() const {
    const int64_t frames = std::min(workload_.feed.frame_count(), MostRuns());
    if (options_.runs > 0) return frames;
    const int64_t pace_ns = std::max(run_ns_, static_cast<int64_t>(options_.period_ms * 1e6));
    return std::clamp<int64_t>(kLongestAutomaticNs / 2 / pace_ns, 1, frames);
  }

  // Calls `profiled_run` in turn with runs that have no probe. The order is ABBA, so that neither
  // kind gains from drift, or from what the other leaves in the caches.
  void Interleave(FunctionRef<void()> profiled_run) {
    const int64_t block = BlockLength();
    const int64_t most = options_.runs > 0 ? options_.runs : MostRuns() / block * block;
    const int64_t fewest = options_.isolated ? 3 : kFewestAutomaticRuns;
    stage_.Open();
    const int64_t start = SteadyNanoseconds();
    int64_t done = 0;
    int64_t expected = most;
    for (int64_t round = 0; done < expected; ++round) {
      const int64_t length = std::min(block, most - done);
      for (const bool profiled : {round % 2 == 0, round % 2 != 0}) {
        if (workload_.feed.frame_count() > 1) workload_.feed.Rewind();
        for (int64_t i = 0; i < length; ++i) {
          if (profiled) {
            profiled_run();
            ++done;
          } else {
            samples_.unprofiled_us.push_back(TimeRun(nullptr).ticks());
          }
          stage_.ShowProgress("profiling", done, expected);
        }
      }
      if (options_.runs > 0) continue;
      const int64_t ns_per_run = std::max<int64_t>((SteadyNanoseconds() - start) / done, 1);
      const int64_t affordable = std::min(fewest, kLongestAutomaticNs / ns_per_run);
      expected = std::min(std::max(TimeBudgetNs() / ns_per_run, affordable), most);
    }
    samples_.conditions = stage_.Close();
  }

  void TimeInPlace(int64_t expected_events) {
    TimingProbe probe(clock_, ledger_, expected_events, options_.instructions);
    samples_.probe_ns_per_call = probe.MeasureNanosecondsPerCall();
    const bool works_alone = workload_.pool.threads() == 1 && program_.device == DeviceKind::kCpu;
    TypicalRun typical;
    int64_t missed = 0;
    Interleave([&] {
      const TimedRun run = TimeRun(&probe);
      missed += run.missed_deadline ? 1 : 0;
      samples_.total_us.push_back(run.ticks());
      if (works_alone) samples_.on_core_us.push_back(run.on_core_us);
      probe.FinishRun(run.start, run.end, typical.Offer(samples_.total_us));
    });
    samples_.conditions.missed_deadlines = missed;
    ExportTimeline(typical.record(), ExportTimes(), samples_);
  }

  void TimeIsolated() {
    IsolatingProbe probe(program_, clock_, ledger_, options_, workload_.stop);
    Interleave([&] {
      stage_.RunUntimed(&probe);
      ledger_.CloseRun();
    });
    samples_.total_us = samples_.unprofiled_us;
    ExportTimes();
  }

  // Turns all ticks into microseconds, and returns the factor.
  double ExportTimes() {
    const double us_per_tick = clock_.MicrosecondsPerTick();
    for (double& time : samples_.total_us) time *= us_per_tick;
    for (double& time : samples_.unprofiled_us) time *= us_per_tick;
    for (size_t run = 0; run < samples_.on_core_us.size(); ++run) {
      // It was read around the run's clock, so it may be longer by a system call.
      samples_.on_core_us[run] = std::min(samples_.on_core_us[run], samples_.total_us[run]);
    }
    ledger_.Export(us_per_tick, samples_);
    return us_per_tick;
  }

  void DescribeCalls() {
    // A branch that the survey missed is found by going through the same runs again.
    workload_.feed.Rewind();
    const auto unseen = [this](const CallSamples& call) { return !survey_.saw(call.call); };
    for (size_t run = 0; run < 2 * samples_.total_us.size() &&
                         std::any_of(samples_.calls.begin(), samples_.calls.end(), unseen);
         ++run) {
      stage_.RunUntimed(&survey_);
    }
    for (CallSamples& call : samples_.calls) survey_.Describe(call);

    const MemoryUse memory = workload_.executor.memory_use();
    samples_.reserved_bytes = memory.reserved_bytes;
    samples_.peak_bytes = memory.peak_bytes;
    for (FunctionSamples& function : samples_.functions) {
      if (function.function >= std::ssize(memory.function_peak_bytes)) continue;
      function.peak_bytes = memory.function_peak_bytes[function.function];
    }
    samples_.device_build_us = workload_.executor.device_build_us();
  }

  // A call that beats a ceiling shows that the ceiling was measured at a bad moment.
  void RaiseCeilingsAgain() {
    const auto beats_ceiling = [this](const CallSamples& call) {
      const Call& definition = program_.calls[call.call];
      if (CallDevice(definition) != DeviceKind::kCpu) return false;
      const double floor_us =
          std::max(ComputeFloorUs(samples_.ceilings, call, ComputeDType(program_, definition)),
                   MemoryFloorUs(samples_.ceilings, call));
      return std::accumulate(call.time_us.begin(), call.time_us.end(), 0.0) <
             floor_us * static_cast<double>(call.time_us.size());
    };
    double& float_ceiling = samples_.ceilings.float_ops_per_us;
    float_ceiling = std::max(float_ceiling, stage_.best_float_ops_per_us());
    for (int attempt = 0; attempt < 8; ++attempt) {
      workload_.stop.Check();
      RaiseCeilings(workload_.pool, survey_.largest_working_set(), samples_.ceilings);
      if (std::none_of(samples_.calls.begin(), samples_.calls.end(), beats_ceiling)) return;
    }
  }

  void CountEvents() {
    CountingProbe probe(program_, workload_.pool);
    stage_.RunUntimed(nullptr);
    workload_.feed.Rewind();
    const int64_t until = SteadyNanoseconds() + kSecondNs / 2;
    const int64_t most = std::ssize(samples_.total_us);
    int64_t runs = 0;
    do {
      stage_.BeforeSpan();
      stage_.RunUntimed(&probe);
      stage_.ShowProgress("counting events", runs, most);
    } while (++runs < most && SteadyNanoseconds() < until);
    probe.Export(runs, samples_);
  }

  const Workload& workload_;
  const ProfileOptions& options_;
  const ProgramDef& program_;
  MeasureStage stage_;
  TickClock clock_;
  SurveyProbe survey_;
  Ledger ledger_;
  int64_t run_ns_ = 1;  // A rough length of one run.
  ProfileSamples samples_;
};

}  // namespace

ProfileSamples MeasureProfile(const Workload& workload, const ProfileOptions& options) {
  CheckProfileOptions(options, workload.executor);
  return Profiler(workload, options).Measure();
}

}  // namespace lamina
