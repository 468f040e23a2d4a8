// Overhead is whatever the rows leave of the total, so rows "add up" even if time is lost. Here
// each kernel moves a simulated clock on by an amount of its own, and must be given exactly that.

#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "compiler/memory_testing.h"
#include "measure/measure.h"
#include "program/model_builder.h"
#include "report/profile/grouping.h"
#include "report/report.h"

namespace lamina {
namespace {

constexpr int kMostTimedCalls = 24;
constexpr double kExecutorUs = 70;  // Spent in each run, outside any kernel.

int64_t simulated_ns = 0;
std::array<const Variant*, kMostTimedCalls> real_variants;

// No two calls take the same, and a whole number of nanoseconds falls to each row of an image.
double KernelUs(int call) { return 1000.0 * (call + 1) * 64; }

class SimulatedKernel final : public Kernel {
 public:
  SimulatedKernel(int call, std::unique_ptr<Kernel> real) : call_(call), real_(std::move(real)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    real_->Run(op, context);
    const auto whole_ns = static_cast<int64_t>(1000 * KernelUs(call_));
    simulated_ns +=
        context.rows ? whole_ns * context.rows->size() / op.output(0).shape[1] : whole_ns;
  }

 private:
  int call_;
  std::unique_ptr<Kernel> real_;
};

template <int kCall>
std::unique_ptr<Kernel> PrepareSimulated(const Operation& op, const PrepareOptions& options) {
  return std::make_unique<SimulatedKernel>(kCall, real_variants[kCall]->prepare(op, options));
}

template <int... kCalls>
constexpr auto SimulatedPreparers(std::integer_sequence<int, kCalls...> /*calls*/) {
  return std::array{&PrepareSimulated<kCalls>...};
}

class ExecutorWithOverhead final : public Executor {
 public:
  explicit ExecutorWithOverhead(std::unique_ptr<Executor> real) : real_(std::move(real)) {}

  ExecutorKind kind() const override { return real_->kind(); }
  const ProgramDef& program() const override { return real_->program(); }
  std::span<const TensorView> outputs() const override { return real_->outputs(); }
  MemoryUse memory_use() const override { return real_->memory_use(); }
  void SetNextRun(uint64_t number) override { real_->SetNextRun(number); }

  void Run(std::span<const TensorView> inputs, Probe* probe, const StopSignal& stop) override {
    simulated_ns += static_cast<int64_t>(1000 * kExecutorUs);
    real_->Run(inputs, probe, stop);
  }

 private:
  std::unique_ptr<Executor> real_;
};

ProfileReport SimulatedProfile(ProgramDef program, ExecutorKind kind, std::vector<Tensor> inputs,
                               const ProfileOptions& options) {
  constexpr auto kPreparers =
      SimulatedPreparers(std::make_integer_sequence<int, kMostTimedCalls>());
  std::array<Variant, kMostTimedCalls> variants;
  for (size_t id = 0; id < program.calls.size(); ++id) {
    Call& call = program.calls[id];
    if (call.def == nullptr) continue;
    real_variants.at(id) = call.variant;
    variants[id] = *call.variant;
    variants[id].prepare = kPreparers[id];
    call.variant = &variants[id];
  }
  ThreadPool pool(1);
  ExecutorWithOverhead executor(MakeExecutor(Verify(program), kind, pool));
  Feed feed(program, {.inputs = std::move(inputs)});
  const StopSignal stop;
  const Workload workload = {executor, pool, feed, stop, {}, {}, &simulated_ns};
  return MakeProfileReport(program, MeasureProfile(workload, options), options, {});
}

// Times are kept as floats.
void ExpectTime(double actual_us, double expected_us) {
  EXPECT_NEAR(actual_us, expected_us, expected_us * 2e-7);
}

double TimeOfRows(const std::vector<ProfileRow>& rows) {
  double sum_us = 0;
  for (const ProfileRow& row : rows) sum_us += row.time_us;
  return sum_us;
}

// `times_run` is by call. Returns the time of all kernels.
double ExpectOwnTimes(const ProfileReport& report, const std::vector<int>& times_run) {
  EXPECT_EQ(report.kernels.size(), times_run.size());
  double kernels_us = 0;
  for (int call = 0; call < std::ssize(report.kernels); ++call) {
    const ProfileRow& row = report.kernels[call];
    SCOPED_TRACE(row.name);
    const double own_us = times_run.at(call) * KernelUs(call);
    ExpectTime(row.time_us, own_us);
    ExpectTime(row.time.value_or(Summary()).min_us, own_us);
    ExpectTime(row.time.value_or(Summary()).max_us, own_us);
    kernels_us += own_us;
  }
  EXPECT_DOUBLE_EQ(report.total.mean_us, kernels_us + kExecutorUs);
  EXPECT_DOUBLE_EQ(report.unprofiled.mean_us, kernels_us + kExecutorUs);
  for (const GroupBy by : {GroupBy::kOp, GroupBy::kModule}) {
    ExpectTime(TimeOfRows(SelectRows(report, {.by = by, .top = 1})), kernels_us);
  }
  return kernels_us;
}

// Four convolutions, of which the inner two have large images.
ProgramDef CompileBulge(const CompileOptions& options) {
  memory_testing::Network network;
  Value* value = network.Input({1, 2, 32, 8});
  for (const int channels : {24, 24, 24, 2}) value = network.Conv(value, channels, 1);
  return network.Compile({value}, options);
}

ProfileReport ProfileOfStatic(const ProgramDef& program, ExecutorKind kind,
                              const ProfileOptions& options) {
  return SimulatedProfile(program, kind, memory_testing::SeededInputs(program), options);
}

TEST(KnownDurations, EachRowGetsItsOwnTimeOnBothExecutors) {
  const ProgramDef program = CompileBulge({});
  ASSERT_TRUE(program.plan->chains.empty());
  for (const ExecutorKind kind : {ExecutorKind::kGraph, ExecutorKind::kVm}) {
    SCOPED_TRACE(ExecutorName(kind));
    const ProfileReport report = ProfileOfStatic(program, kind, {.runs = 3});
    ExpectOwnTimes(report, std::vector(program.calls.size(), 1));
    EXPECT_NEAR(OverheadUs(report, report.kernels), kExecutorUs, 0.1);
  }
}

TEST(KnownDurations, ARowGetsTheTimeOfAllItsStrips) {
  const ProgramDef program = CompileBulge({.memory_budget_bytes = 20'000});
  ASSERT_FALSE(program.plan->chains.empty());
  const ProfileReport report = ProfileOfStatic(program, ExecutorKind::kGraph, {.runs = 3});
  ExpectOwnTimes(report, std::vector(program.calls.size(), 1));
  EXPECT_NEAR(OverheadUs(report, report.kernels), kExecutorUs, 0.1);

  std::vector<double> span_us(report.kernels.size());
  for (const ProfileReport::Span& span : report.timeline) span_us.at(span.row) += span.duration_us;
  EXPECT_GT(report.timeline.size(), 2 * report.kernels.size());
  for (int call = 0; call < std::ssize(span_us); ++call) ExpectTime(span_us[call], KernelUs(call));

  // Repeating a strip alone does not multiply its time.
  ExpectOwnTimes(ProfileOfStatic(program, ExecutorKind::kGraph, {.runs = 2, .isolated = true}),
                 std::vector(program.calls.size(), 1));
}

// The calls are Loop, Mod, Equal, If, Add on every fourth trip, Neg on the others, and a view.
TEST(KnownDurations, ALoopsRowsGetEveryTripAndItsControlFlowNone) {
  // The second is more than the probe's log holds.
  for (const int trips : {8, 16'000}) {
    SCOPED_TRACE(trips);
    const int64_t count = trips;
    const ProfileReport report = SimulatedProfile(
        BranchingLoopProgram(), ExecutorKind::kVm,
        {Tensor::Copy(DType::kInt64, {}, &count), Tensor::Zeros(DType::kFloat32, {2})},
        {.runs = trips == 8 ? 3 : 1, .instructions = true});
    const double kernels_us =
        ExpectOwnTimes(report, {0, trips, trips, 0, trips / 4, 3 * trips / 4, 0});
    ExpectTime(TimeOfRows(report.instructions), kernels_us);

    ASSERT_EQ(report.functions.size(), 4U);  // Main, the body, and the two branches.
    ExpectTime(report.functions[0].time_us, 0);
    ExpectTime(report.functions[1].time_us, trips * (KernelUs(1) + KernelUs(2)));
    ExpectTime(report.functions[2].time_us, report.kernels[4].time_us);
    ExpectTime(report.functions[3].time_us, report.kernels[5].time_us);
    ExpectTime(report.functions[0].inclusive_us.value_or(0), kernels_us);
    ExpectTime(report.functions[1].inclusive_us.value_or(0), kernels_us);
  }
}

}  // namespace
}  // namespace lamina
