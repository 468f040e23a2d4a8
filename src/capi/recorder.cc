#include "capi/recorder.h"

#include <algorithm>

#include "measure/clock.h"
#include "measure/program_rows.h"
#include "measure/statistics.h"
#include "program/plan/plan_arena.h"

namespace lamina::capi {
namespace {

constexpr size_t kMostSamples = size_t{1} << 25;  // Runs x rows, which take 256 MiB.

}  // namespace

Recorder::Recorder(const ProgramDef& program, int threads, size_t runs)
    : program_(program), survey_(program, false) {
  const StaticPlan plan = program.plan ? PlanForThreads(program, threads) : StaticPlan();
  row_of_call_ = DescribeProgram(program, program.plan ? &plan : nullptr, described_);
  described_.setting.model = program.model_name;
  described_.setting.threads = threads;
  described_.executor = ExecutorName(program.plan ? ExecutorKind::kGraph : ExecutorKind::kVm);
  const size_t most_runs = kMostSamples / (rows().size() + 1);
  if (runs > most_runs) {
    ThrowOverLimit("{} runs of {} rows are too many to keep: ask for at most {}", runs,
                   rows().size(), most_runs);
  }
  tallies_.resize(rows().size());
  total_us_.resize(runs);
  samples_.resize(runs * rows().size());
}

void Recorder::BeginRun() {
  std::fill(tallies_.begin(), tallies_.end(), Tally());
  survey_ns_ = 0;
  start_ns_ = SteadyNanoseconds();
}

void Recorder::OnCall(const CallEvent& event, FunctionRef<void()> run) {
  const int64_t start = SteadyNanoseconds();
  run();
  const int64_t end = SteadyNanoseconds();
  Tally& tally = tallies_[row_of_call_[event.call]];
  tally.host_ns += end - start;
  ++tally.events;
  if (program_.plan && finished_ > 0) return;  // Its shapes never change.
  survey_.OnCall(event, [] {});
  survey_ns_ += SteadyNanoseconds() - end;
}

void Recorder::OnDeviceSpan(const DeviceSpan& span) {
  tallies_[row_of_call_[span.call]].device_ns += std::max<int64_t>(span.end_ns - span.start_ns, 0);
}

void Recorder::FinishRun() {
  const size_t place = finished_++ % total_us_.size();
  total_us_[place] = static_cast<double>(SteadyNanoseconds() - start_ns_ - survey_ns_) / 1e3;
  for (size_t row = 0; row < tallies_.size(); ++row) {
    const Tally& tally = tallies_[row];
    // The host only queues a GPU's work, or waits for all that came before.
    const int64_t time_ns = tally.device_ns > 0 ? tally.device_ns : tally.host_ns;
    samples_[place * tallies_.size() + row] = {static_cast<float>(time_ns) / 1e3F,
                                               static_cast<float>(tally.events)};
  }
}

size_t Recorder::KeptRuns() const {
  if (finished_ == 0) ThrowInvalid("no run has been recorded yet");
  return std::min(finished_, total_us_.size());
}

double Recorder::LatestUs(size_t row) const {
  return samples_[PlaceOf(KeptRuns() - 1) * rows().size() + row].time_us;
}

void Recorder::FillRow(CallId id, ProfileRow& row) const {
  std::vector<float> times_us(KeptRuns());
  double events = 0;
  for (size_t run = 0; run < times_us.size(); ++run) {
    const Sample& sample = samples_[PlaceOf(run) * rows().size() + row_of_call_[id]];
    times_us[run] = sample.time_us;
    events += sample.events;
  }
  // The graph executor makes each call once, in however many strips.
  const bool is_in_graph =
      program_.plan || (program_.vm_plan && id < program_.vm_plan->prefix_calls());
  CallSamples seen = {.call = id};
  seen.calls = is_in_graph ? 1 : events / static_cast<double>(times_us.size());
  survey_.Describe(seen);
  DescribeAsRun(program_, program_.plan ? ExecutorKind::kGraph : ExecutorKind::kVm, seen, row);
  row.calls = seen.calls;
  row.time = Summarize(times_us);
  row.time_us = row.time->mean_us;
}

ProfileReport Recorder::Report(const MemoryUse& memory) const {
  ProfileReport report = described_;
  std::vector<double> times_us(KeptRuns());
  for (size_t run = 0; run < times_us.size(); ++run) times_us[run] = total_us_[PlaceOf(run)];
  report.runs = std::ssize(times_us);
  report.total = Summarize(times_us);
  if (!program_.plan) {
    report.arena_bytes = memory.reserved_bytes;
    report.peak_bytes = memory.peak_bytes;
  }
  report.functions.resize(program_.functions.size());
  for (size_t id = 0; id < report.functions.size(); ++id) {
    report.functions[id].name = report.functions[id].function = program_.functions[id].name;
  }
  for (CallId id = 0; id < std::ssize(row_of_call_); ++id) {
    if (row_of_call_[id] < 0) continue;
    ProfileRow& row = report.kernels[row_of_call_[id]];
    FillRow(id, row);
    ProfileRow& function = report.functions[program_.calls[id].function];
    function.calls = std::max(function.calls, row.calls);
    function.time_us += row.time_us;
    function.flops += row.flops;
  }
  return report;
}

}  // namespace lamina::capi
