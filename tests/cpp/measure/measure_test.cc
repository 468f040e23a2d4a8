#include "measure/measure.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <thread>

#include "measure/ceilings.h"
#include "measure/timing_probe.h"
#include "platform/threads.h"

namespace lamina {
namespace {

using EventKind = ProbeEvent::Kind;

// Two float inputs of any length, two such outputs, and calls and functions that do nothing.
ProgramDef ScriptedProgram() {
  ProgramDef program;
  for (const char* name : {"x", "state", "y", "next"}) {
    program.tensors.push_back({.name = name, .dtype = DType::kFloat32, .shape = {kUnknownDim}});
  }
  program.inputs = {{"x", 0}, {"state", 1}};
  program.outputs = {{"y", 2}, {"next", 3}};
  program.calls.resize(3);
  program.functions.resize(3);
  return program;
}

Tensor FloatsOf(const Shape& shape, const std::vector<float>& values) {
  return Tensor::Copy(DType::kFloat32, shape, values.data());
}

// Computes y = x and next = state + x, and lets a script talk to the probe.
class ScriptedExecutor final : public Executor {
 public:
  ExecutorKind kind() const override { return ExecutorKind::kVm; }
  const ProgramDef& program() const override { return definition; }
  std::span<const TensorView> outputs() const override { return views_; }
  void SetNextRun(uint64_t /*number*/) override {}
  MemoryUse memory_use() const override { return {}; }

  void Run(std::span<const TensorView> inputs, Probe* probe, const StopSignal& /*stop*/) override {
    ++runs;
    values_ = {inputs[0].as<float>()[0], inputs[0].as<float>()[0] + inputs[1].as<float>()[0]};
    if (script) script(values_[0], probe);
  }

  ProgramDef definition = ScriptedProgram();
  std::function<void(float x, Probe* probe)> script;
  int64_t runs = 0;

 private:
  std::array<float, 2> values_{};
  std::array<TensorView, 2> views_ = {
      {{DType::kFloat32, {1}, values_.data()}, {DType::kFloat32, {1}, values_.data() + 1}}};
};

struct MeasureTest : testing::Test {
  Workload workload() { return {executor, pool, feed, stop}; }

  ScriptedExecutor executor;
  ThreadPool pool{1};
  StopSignal stop;
  Feed feed{executor.definition,
            {.inputs = {FloatsOf({4, 1}, {1, 2, 3, 4}), FloatsOf({1}, {100})},
             .sequences = {0},
             .carries = {{1, 1}}}};
};

TEST_F(MeasureTest, FeedCarriesStateAndStartsEachPassAfresh) {
  std::vector<float> states;
  for (int run = 0; run < 6; ++run) {
    executor.Run(feed.inputs(), nullptr, stop);
    states.push_back(executor.outputs()[1].as<float>()[0]);
    feed.Advance(executor.outputs());
  }
  EXPECT_EQ(states, (std::vector<float>{101, 103, 106, 110, 101, 103}));
}

TEST_F(MeasureTest, FeedRefusesWhatDoesNotFit) {
  const Tensor one = FloatsOf({1}, {0});
  const Tensor two_frames = FloatsOf({2, 1}, {0, 0});
  const std::vector<FeedSpec> specs = {
      {.inputs = {one}},
      {.inputs = {one, one}, .sequences = {2}},
      {.inputs = {one, one}, .carries = {{2, 0}}},
      {.inputs = {two_frames, one}, .sequences = {0}, .carries = {{0, 0}}},
      {.inputs = {two_frames, FloatsOf({1, 1}, {0})}, .sequences = {0, 1}},
      {.inputs = {Tensor::Zeros(DType::kFloat32, {0, 1}), one}, .sequences = {0}},
  };
  for (const FeedSpec& spec : specs) EXPECT_THROW(Feed(executor.definition, spec), Error);
}

TEST_F(MeasureTest, BenchRunsOnceAndThenNumberTimesRepeat) {
  for (const bool end_to_end : {false, true}) {
    executor.runs = 0;
    const BenchSamples samples =
        MeasureLatency(workload(), {.repeat = 3, .number = 7, .end_to_end = end_to_end});
    EXPECT_EQ(executor.runs, 1 + 3 * 7);
    EXPECT_EQ(samples.samples_us.size(), 3U);
    EXPECT_EQ(samples.number, 7);
  }
}

TEST_F(MeasureTest, BenchRaisesNumberUntilASpanIsLongEnough) {
  const BenchSamples samples =
      MeasureLatency(workload(), {.repeat = 2, .number = 1, .min_repeat_ms = 20});
  EXPECT_GT(samples.number, 1);
  EXPECT_GE(samples.samples_us.back() * static_cast<double>(samples.number), 19'999);
}

TEST_F(MeasureTest, PacedRunsThatOutlastThePeriodMissTheirDeadlines) {
  executor.script = [](float, Probe*) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  };
  const BenchSamples samples =
      MeasureLatency(workload(), {.repeat = 2, .number = 3, .period_ms = 1});
  EXPECT_EQ(samples.samples_us.size(), 6U);
  EXPECT_EQ(samples.conditions.missed_deadlines, 6);
}

TEST_F(MeasureTest, BadOptionsAreRefused) {
  const std::vector<BenchOptions> benches = {{.repeat = 0},         {.number = -1},
                                             {.number = INT64_MAX}, {.min_repeat_ms = NAN},
                                             {.period_ms = -1},     {.repeats_to_cooldown = 0}};
  for (const BenchOptions& options : benches) {
    EXPECT_THROW(MeasureLatency(workload(), options), Error);
  }
  const std::vector<ProfileOptions> profiles = {
      {.runs = -1}, {.runs = INT64_MAX}, {.period_ms = 1, .isolated = true}, {.number = 0}};
  for (const ProfileOptions& options : profiles) {
    EXPECT_THROW(MeasureProfile(workload(), options), Error);
  }
  EXPECT_EQ(executor.runs, 0);
}

TEST_F(MeasureTest, StoppingEndsALongSleepAndUnpinsTheCaller) {
  const std::vector<int> cores = platform::AllowedCores();
  stop = StopSignal(0.01);
  Workload pinned = workload();
  pinned.cores = {cores.back()};
  executor.script = [&](float, Probe*) { EXPECT_EQ(platform::AllowedCores(), pinned.cores); };
  EXPECT_THROW(MeasureLatency(pinned, {.cooldown_interval_ms = 1e6}), Error);
  EXPECT_EQ(platform::AllowedCores(), cores);
}

TEST_F(MeasureTest, ProfileSeesEveryFrameOfASequenceEqually) {
  executor.script = [](float x, Probe* probe) {
    if (probe == nullptr) return;
    probe->OnCall({.call = 0}, [] {});
    if (x == 4) probe->OnCall({.call = 2, .live_bytes = 64}, [] {});
  };
  const ProfileSamples samples = MeasureProfile(workload(), {.runs = 8});
  ASSERT_EQ(samples.calls.size(), 2U);
  EXPECT_EQ(samples.calls[0].calls, 1);
  EXPECT_EQ(samples.calls[1].calls, 0.25);
  EXPECT_EQ(samples.calls[1].live_bytes, 64);
  EXPECT_EQ(samples.calls[1].time_us.size(), 8U);
  EXPECT_EQ(samples.unprofiled_us.size(), 8U);
}

TEST_F(MeasureTest, ARunThatOverflowsTheLogIsStillCountedExactly) {
  constexpr int kCalls = 150'001;
  executor.script = [](float, Probe* probe) {
    if (probe == nullptr) return;
    probe->OnEnterFunction(0);
    for (int i = 0; i < kCalls; ++i) probe->OnCall({.call = 1}, [] {});
    probe->OnLeaveFunction(0);
  };
  const ProfileSamples samples = MeasureProfile(workload(), {.runs = 1});
  EXPECT_EQ(samples.calls.at(0).calls, kCalls);
  EXPECT_LE(samples.calls[0].time_us.at(0), samples.total_us.at(0));
  EXPECT_TRUE(samples.timeline_truncated);
  EXPECT_LT(samples.timeline.size(), 30'000U);
}

TEST_F(MeasureTest, IsolatingAKernelThatWorksInPlaceKeepsItsResult) {
  executor.definition.calls[0].inputs = {0};
  int most_repeats = 0;
  executor.script = [&](float, Probe* probe) {
    if (probe == nullptr) return;
    float value = 1;
    int repeats = 0;
    TensorView view = {DType::kFloat32, {1}, &value};
    const Operation op = {.def = &GetOp("Relu"), .inputs = {&view, 1}, .outputs = {&view, 1}};
    probe->OnCall({.call = 0, .op = &op}, [&] {
      value *= 3;
      most_repeats = std::max(most_repeats, ++repeats);
    });
    EXPECT_EQ(value, 3);
  };
  MeasureProfile(workload(), {.runs = 2, .isolated = true, .number = 5});
  EXPECT_EQ(most_repeats, 1 + 5);
}

ProfileSamples BookOneRun(const std::vector<ProbeEvent>& events, std::vector<DeviceSpan> spans) {
  Ledger ledger(ScriptedProgram());
  ledger.Add(events);
  ledger.AddDeviceSpans(spans, events, 0, 1000);
  ledger.CloseRun();
  ProfileSamples samples = {.executor = ExecutorKind::kVm};
  ledger.Export(1, samples);
  return samples;
}

TEST(Ledger, AFunctionIsChargedUntilItReturnsButNotForItsCallees) {
  const auto at = [](int64_t time, EventKind kind, int32_t id) {
    return ProbeEvent{.start = time, .id = id, .kind = kind};
  };
  const ProfileSamples samples = BookOneRun(
      {at(0, EventKind::kEnter, 0), at(1, EventKind::kInstruction, 6), at(10, EventKind::kEnter, 1),
       at(20, EventKind::kEnter, 2), at(21, EventKind::kInstruction, 0),
       at(50, EventKind::kLeave, 2), at(55, EventKind::kEnter, 2), at(60, EventKind::kLeave, 2),
       at(70, EventKind::kLeave, 1), at(100, EventKind::kLeave, 0)},
      {});
  std::vector<std::array<double, 3>> functions;
  for (const FunctionSamples& function : samples.functions) {
    functions.push_back({function.calls, function.self_us.at(0), function.inclusive_us});
  }
  EXPECT_EQ(functions, (decltype(functions){{1, 40, 100}, {1, 25, 60}, {2, 35, 35}}));
  EXPECT_EQ(samples.opcodes.at(0).time_us.at(0), 79);
  EXPECT_EQ(samples.opcodes.at(1).time_us.at(0), 20);
}

TEST(Ledger, ASlowDeviceKernelIsChargedForTheWaitThatFollowsIt) {
  using Kind = DeviceSpan::Kind;
  // Two kernels are enqueued in 10 ticks each, and then a download blocks until all is done.
  const ProfileSamples samples = BookOneRun({{.start = 0, .end = 10, .id = 0},
                                             {.start = 10, .end = 20, .id = 1},
                                             {.start = 20, .end = 990, .id = 2}},
                                            {{2, Kind::kDownload, 21, 920, 980},
                                             {0, Kind::kKernel, 5, 15, 900},
                                             {1, Kind::kKernel, 18, 900, 910}});
  EXPECT_EQ(samples.calls.at(0).time_us.at(0), 10 + 885);
  EXPECT_EQ(samples.calls.at(1).time_us.at(0), 5 + 10);
  EXPECT_EQ(samples.calls.at(2).time_us.at(0), 10 + 60 + 10);
  EXPECT_EQ(samples.calls[1].device_us, 10);
  EXPECT_EQ(samples.calls[1].queued_us, 882);
}

TEST(Ceilings, FloorsUseTheCeilingOfTheTypeAndOfTheWorkingSet) {
  const Ceilings ceilings = {100, 400, {{1000, 50}, {4000, 10}}};
  EXPECT_EQ(ComputeFloorUs(ceilings, {.flops = 800}, DType::kFloat32), 8);
  EXPECT_EQ(ComputeFloorUs(ceilings, {.flops = 800}, DType::kUint8), 2);
  EXPECT_EQ(MemoryFloorUs(ceilings, {.strips = 1, .moved_bytes = 500}), 10);
  EXPECT_EQ(MemoryFloorUs(ceilings, {.strips = 1, .moved_bytes = 5000}), 500);
  EXPECT_EQ(MemoryFloorUs(ceilings, {.strips = 5, .moved_bytes = 5000}), 100);
}

}  // namespace
}  // namespace lamina
