#include <algorithm>
#include <mutex>
#include <utility>

#include "base/cpu_limits.h"
#include "base/error.h"
#include "base/options/option_table.h"
#include "kernels/opencl/query.h"
#include "measure/measure.h"
#include "platform/perf_events.h"
#include "platform/threads.h"
#include "session/capture.h"
#include "session/session.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

StopSignal StopSignalFor(const Control& control) {
  return StopSignal(control.timeout_seconds, control.interrupted);
}

const std::vector<int>& CheckedCores(const std::vector<int>& cores) {
  if (cores.empty()) return cores;
  const std::vector<int> allowed = platform::AllowedCores();
  for (const int core : cores) {
    if (std::find(allowed.begin(), allowed.end(), core) != allowed.end()) continue;
    std::vector<std::string> names(allowed.size());
    std::transform(allowed.begin(), allowed.end(), names.begin(),
                   [](int id) { return std::to_string(id); });
    ThrowInvalid("core {} is not available; the choice is {}", core, Join(names, ","));
  }
  return cores;
}

void NoteForbiddenCounters(const Control& control) {
  platform::PerfDriver driver;
  if (const std::optional<std::string> command = platform::HowToAllowCounters(driver)) {
    control.note(fmt::format(
        "the counters are unavailable because the machine forbids them; `{}` there allows them",
        *command));
  }
}

class LocalSession final : public Session {
 public:
  LocalSession(std::shared_ptr<const VerifiedProgram> program, const SessionOptions& options)
      : cores_(CheckedCores(options.cores)),
        pool_(options.threads, cores_),
        executor_(MakeExecutor(std::move(program), options.executor, pool_)) {}

  void SetFeed(FeedSpec spec, const Control& /*control*/) override {
    stepper_.reset();
    const std::optional<Feed> earlier = std::exchange(feed_, std::nullopt);
    advance_pending_ = false;
    next_run_ = spec.first_run;
    for (Tensor& input : spec.inputs) {
      if (input.defined()) input = WithValidBools(input);
    }
    feed_.emplace(executor_->program(), std::move(spec), earlier ? &*earlier : nullptr);
  }

  std::span<const TensorView> Run(const Control& control) override {
    executor_->SetNextRun(next_run_);
    executor_->Run(CurrentFeed().inputs(), nullptr, StopSignalFor(control));
    ++next_run_;
    advance_pending_ = true;
    return executor_->outputs();
  }

  std::span<const TensorView> Capture(const CaptureOptions& options, CaptureSink sink,
                                      const Control& control) override {
    executor_->SetNextRun(next_run_);
    Feed& feed = CurrentFeed();
    // A run that does not advance works on a copy of the state.
    std::vector<TensorView> inputs(feed.inputs().begin(), feed.inputs().end());
    std::vector<Tensor> copies(inputs.size());
    for (int32_t input = 0; input < std::ssize(inputs) && !options.advance; ++input) {
      if (!feed.is_planned_state(input)) continue;
      copies[input] = DenseCopy(inputs[input]);
      inputs[input] = ViewOf(copies[input]);
    }
    captured_states_ = std::move(copies);
    RunAndCapture(*executor_, inputs, options, sink, StopSignalFor(control));
    if (options.advance) ++next_run_;
    advance_pending_ = options.advance;
    return executor_->outputs();
  }

  Tensor ReadState(int32_t input, const Control& /*control*/) override {
    if (!feed_ || !feed_->is_planned_state(input)) ThrowInvalid("input {} holds no state", input);
    return DenseCopy(feed_->inputs()[input]);
  }

  BenchSamples Benchmark(const BenchOptions& options, const Control& control) override {
    return Measure(MeasureLatency, options, control);
  }

  ProfileSamples Profile(const ProfileOptions& options, const Control& control) override {
    if (options.counters && control.note) NoteForbiddenCounters(control);
    return Measure(MeasureProfile, options, control);
  }

  Decoded Decode(const DecodeRequest& request, const Control& control) override {
    return lamina::Decode(executor_->program(), Stepper(), request, control);
  }

  DecodingSamples MeasureDecoder(const DecodingWork& work, const Control& control) override {
    if (work.profile.counters && control.note) NoteForbiddenCounters(control);
    DecoderStepper& stepper = Stepper();
    const StopSignal stop = StopSignalFor(control);
    return MeasureDecoding({*executor_, pool_, *feed_, stop, control.progress, cores_}, stepper,
                           work);
  }

 private:
  DecoderStepper& Stepper() {
    return stepper_ ? *stepper_ : stepper_.emplace(*executor_, CurrentFeed().inputs());
  }

  // The feed advances only when it is next needed, since an output may be a view of its state.
  Feed& CurrentFeed() {
    if (!feed_) ThrowInvalid("the inputs have not been set");
    if (std::exchange(advance_pending_, false)) feed_->Advance(executor_->outputs());
    return *feed_;
  }

  template <typename Samples, typename Options>
  Samples Measure(Samples (*measure)(const Workload&, const Options&), const Options& options,
                  const Control& control) {
    advance_pending_ = false;
    Feed& feed = CurrentFeed();
    const StopSignal stop = StopSignalFor(control);
    Samples samples = measure({*executor_, pool_, feed, stop, control.progress, cores_}, options);
    feed.Rewind();
    return samples;
  }

  std::vector<int> cores_;
  ThreadPool pool_;
  std::unique_ptr<Executor> executor_;
  std::optional<Feed> feed_;
  std::optional<DecoderStepper> stepper_;  // On the feed's memory.
  std::vector<Tensor> captured_states_;    // The outputs of a capture may lie in them.
  bool advance_pending_ = false;
  uint64_t next_run_ = 0;  // Measurements and failed runs do not count.
};

class LocalBackend final : public Backend {
 public:
  const MachineInfo& info() override {
    std::call_once(described_, [this] { info_ = DescribeMachine(); });
    return info_;
  }
  MachineInfo InfoWithGpu() override {
    MachineInfo machine = info();
    try {
      const opencl::GpuInfo gpu = opencl::DescribeOpenCl();
      machine.devices.push_back(gpu.name);
      machine.image_width_limit = gpu.image_width_limit;
      machine.image_height_limit = gpu.image_height_limit;
    } catch (const Error& error) {
      // Compiling needs no GPU, and loading the program will say why there is none.
      if (error.kind() != ErrorKind::kDevice) throw;
    }
    return machine;
  }

  Processor processor() override { return Processor::Native(); }
  int default_threads() override { return DefaultThreadCount(); }

  std::unique_ptr<Session> Load(std::shared_ptr<const VerifiedProgram> program,
                                const SessionOptions& options,
                                const Control& /*control*/) override {
    CheckOptions(options.asked);
    return std::make_unique<LocalSession>(std::move(program), options);
  }

 private:
  // Describing the machine reads many small files, which a plain run has no need to wait for.
  std::once_flag described_;
  MachineInfo info_;
};

}  // namespace

std::shared_ptr<Backend> MakeLocalBackend() { return std::make_shared<LocalBackend>(); }

}  // namespace lamina
