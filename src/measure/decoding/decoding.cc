#include "measure/decoding/decoding.h"

#include <algorithm>

#include "base/options/option_table.h"
#include "measure/ceilings.h"
#include "measure/clock.h"
#include "measure/stage.h"
#include "program/decoder.h"

namespace lamina {
namespace {

constexpr size_t kMostTimedTokens = 1 << 20;
constexpr int kTokensAtEachLength = 5;
constexpr int kBandwidthAttempts = 3;

// Makes any stretch of decoding one run, which the measuring loops can then time and probe.
class StretchExecutor final : public Executor {
 public:
  using Stretch = FunctionRef<void(Probe* probe)>;

  StretchExecutor(Executor& inner, Stretch stretch) : inner_(inner), stretch_(stretch) {}

  void Run(std::span<const TensorView> /*inputs*/, Probe* probe,
           const StopSignal& /*stop*/) override {
    stretch_(probe);
  }
  ExecutorKind kind() const override { return inner_.kind(); }
  const ProgramDef& program() const override { return inner_.program(); }
  std::span<const TensorView> outputs() const override { return inner_.outputs(); }
  MemoryUse memory_use() const override { return inner_.memory_use(); }
  void SetNextRun(uint64_t number) override { inner_.SetNextRun(number); }
  double device_build_us() const override { return inner_.device_build_us(); }

 private:
  Executor& inner_;
  Stretch stretch_;
};

class DecodingMeter {
 public:
  DecodingMeter(const Workload& workload, DecoderStepper& stepper, const DecodingWork& work)
      : workload_(workload), stepper_(stepper), work_(work), no_inputs_(ProgramDef(), {}) {}

  DecodingSamples Benchmark() {
    const auto generate = [this](Probe* /*probe*/) {
      Record(samples_.prefill_us, Timed([this] { Prefill(nullptr); }));
      for (int64_t token = 1; token < work_.new_tokens; ++token) {
        Record(samples_.token_us, Timed([this] { Step(nullptr); }));
      }
    };
    const int64_t generations =  // With the one that warms up.
        std::min<int64_t>(1 + work_.bench.repeat * work_.bench.number, kMostTimedTokens);
    samples_.token_us.reserve(std::min<int64_t>(generations * work_.new_tokens, kMostTimedTokens));
    StretchExecutor executor(workload_.executor, generate);
    samples_.generations = MeasureLatency(WorkloadOf(executor), work_.bench);
    DropWarmUp(samples_.prefill_us, 1);
    DropWarmUp(samples_.token_us, work_.new_tokens - 1);
    return std::move(samples_);
  }

  DecodingSamples Profile() {
    const auto prefill = [this](Probe* probe) { Prefill(probe); };
    StretchExecutor prompts(workload_.executor, prefill);
    samples_.prefill = MeasureProfile(WorkloadOf(prompts), work_.profile);
    samples_.prefill_us = samples_.prefill.unprofiled_us;

    // The same tokens are generated again and again, from the prompt that is in the cache.
    Prefill(nullptr);
    const int64_t first_token = token_;
    const int64_t start = stepper_.length();
    const auto step = [&](Probe* probe) {
      if (stepper_.length() >= start + std::max<int64_t>(work_.new_tokens - 1, 1)) {
        stepper_.Seek(start);
        token_ = first_token;
      }
      Step(probe);
    };
    StretchExecutor tokens(workload_.executor, step);
    samples_.token = MeasureProfile(WorkloadOf(tokens), work_.profile);
    samples_.token_us = samples_.token.unprofiled_us;

    const MeasureStage pinned(WorkloadOf(tokens), 0);
    if (!work_.profile.isolated) MeasureTokenBandwidth();
    TimeLengths();
    return std::move(samples_);
  }

 private:
  const Workload& WorkloadOf(Executor& executor) {
    return stretch_.emplace(Workload{executor, workload_.pool, no_inputs_, workload_.stop,
                                     workload_.progress, workload_.cores});
  }

  void Prefill(Probe* probe) {
    stepper_.Reset();
    token_ = GreedyToken(stepper_.Feed(work_.prompt, probe, workload_.stop));
  }

  void Step(Probe* probe) {
    token_ = GreedyToken(stepper_.Feed({&token_, 1}, probe, workload_.stop));
  }

  static double Timed(FunctionRef<void()> work) {
    const int64_t start = SteadyNanoseconds();
    work();
    return static_cast<double>(SteadyNanoseconds() - start) / 1e3;
  }

  static void Record(std::vector<double>& times_us, double time_us) {
    if (times_us.size() < kMostTimedTokens) times_us.push_back(time_us);
  }

  static void DropWarmUp(std::vector<double>& times_us, int64_t count) {
    if (count < std::ssize(times_us)) times_us.erase(times_us.begin(), times_us.begin() + count);
  }

  // One layer's weights would fit in a cache, but a token reads all the others in between.
  void MeasureTokenBandwidth() {
    double bytes = 0;
    for (const CallSamples& call : samples_.token.calls) bytes += call.moved_bytes;
    double best = 0;
    for (int attempt = 0; attempt < kBandwidthAttempts; ++attempt) {
      workload_.stop.Check();
      best = std::max(best, MeasureBandwidth(workload_.pool, bytes));
    }
    samples_.token.ceilings.bandwidth = {{static_cast<int64_t>(bytes), best}};
  }

  // A token takes as long whatever the cache holds, so it need not be filled first. The lengths
  // take turns, so that drift does not pass for growth.
  void TimeLengths() {
    std::vector<LengthSamples>& points = samples_.by_length;
    for (const int64_t length : SpreadLengths(stepper_.context())) points.push_back({length});
    for (int round = 0; round < kTokensAtEachLength; ++round) {
      for (LengthSamples& point : points) {
        stepper_.Seek(point.length - 1);
        point.token_us.push_back(Timed([this] { Step(nullptr); }));
      }
    }
  }

  const Workload& workload_;
  DecoderStepper& stepper_;
  const DecodingWork& work_;
  Feed no_inputs_;  // The real feed would clear the cache whenever it was rewound.
  std::optional<Workload> stretch_;
  int64_t token_ = 0;  // The next to feed.
  DecodingSamples samples_;
};

}  // namespace

DecodingSamples MeasureDecoding(const Workload& workload, DecoderStepper& stepper,
                                const DecodingWork& work) {
  CheckOptions(work.bench);
  if (work.new_tokens < 1) ThrowInvalid("measuring a decoder takes at least one new token");
  CheckRoomInContext(workload.executor.program(), 0,
                     CheckedAdd(std::ssize(work.prompt), work.new_tokens));
  DecodingMeter meter(workload, stepper, work);
  DecodingSamples samples = work.by_layer ? meter.Profile() : meter.Benchmark();
  stepper.Reset();
  return samples;
}

}  // namespace lamina
