#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "lamina/version.h"
#include "measure/ceilings.h"
#include "measure/program_rows.h"
#include "measure/statistics.h"
#include "program/plan/plan_arena.h"
#include "report/profile/audit.h"
#include "report/profile/fields.h"
#include "report/profile/findings.h"
#include "report/profile/grouping.h"
#include "report/report.h"

namespace lamina {
namespace {

void RequireOfSamples(bool holds, std::string_view what) {
  if (!holds) ThrowInvalid("the samples do not fit the program: bad {}", what);
}

template <typename Times>
void CheckSampleTimes(const Times& times, size_t count, std::string_view what) {
  const auto is_time = [](double time) { return time >= 0 && time < 1e18; };
  RequireOfSamples(times.size() == count && std::all_of(times.begin(), times.end(), is_time), what);
}

void CheckSampleId(int32_t id, size_t count, std::string_view what) {
  RequireOfSamples(id >= 0 && static_cast<size_t>(id) < count, what);
}

Setting::Machine ReportedMachine(const MachineInfo& info) {
  Setting::Machine machine = {.cpu = info.cpu,
                              .system = info.system,
                              .target = std::string(TargetName(info.target)),
                              .quota_cores = info.quota_cores,
                              .memory_bytes = info.memory_bytes,
                              .devices = info.devices};
  for (const auto& core : info.cores) machine.cores.push_back({core.id, core.capacity});
  return machine;
}

ProfileReport::Ceilings ReportedCeilings(const Ceilings& measured) {
  ProfileReport::Ceilings ceilings = {measured.float_ops_per_us, measured.int8_ops_per_us};
  for (const BandwidthCeiling& level : measured.bandwidth) {
    ceilings.bandwidth.push_back({level.working_set_bytes, level.bytes_per_us});
  }
  return ceilings;
}

// Those that the machine has. A row with nothing counted has 0 of each.
void AddCounters(const ProfileSamples& all, const std::array<double, kCounterCount>& counts,
                 ProfileRow& row) {
  for (size_t i = 0; i < kCounterCount; ++i) {
    if (((all.counters_available >> i) & 1) != 0) row.counters[kCounterNames[i]] += counts[i];
  }
}

Setting MakeSetting(ReportContext context, const Conditions& conditions, double period_ms,
                    const std::vector<double>& times_us) {
  RequireOfSamples(!times_us.empty(), "run count");
  CheckSampleTimes(times_us, times_us.size(), "run times");
  for (const auto* times : {&conditions.calibration_us, &conditions.load_calibration_us}) {
    CheckSampleTimes(*times, times->size(), "calibration");
  }
  RequireOfSamples(conditions.threads >= 1 && conditions.threads <= kMaxThreads, "thread count");
  Setting setting = {
      .model = std::move(context.model),
      .machine = ReportedMachine(context.machine),
      .notes = std::move(context.notes),
      .warnings = std::move(context.warnings),
      .version = std::string(Version()),
      .threads = conditions.threads,
      .pinned_cores = conditions.pinned_cores,
      .period_ms = period_ms,
      .missed_deadlines = conditions.missed_deadlines,
      .off_core_percent =
          100 * std::clamp(Fraction(conditions.waited_us, conditions.elapsed_us), 0.0, 1.0),
      .calibration = Summarize(conditions.calibration_us),
      .load_calibration = Summarize(conditions.load_calibration_us),
      .input_shapes = std::move(context.input_shapes),
      .assumed_shapes = std::move(context.assumed_shapes)};
  AuditTiming(times_us, conditions, setting);
  return setting;
}

void SetRowTimes(const std::vector<float>& times_us, double calls, int64_t runs, ProfileRow& row) {
  CheckSampleTimes(times_us, runs, "row times");
  row.calls = calls;
  row.samples_us = times_us;
  row.time = Summarize(times_us);
  row.time_us = row.time->mean_us;
}

void AddCallSamples(const ProgramDef& program, const ProfileSamples& all,
                    const CallSamples& samples, ProfileRow& row) {
  const Call& call = program.calls[samples.call];
  SetRowTimes(samples.time_us, samples.calls, std::ssize(all.total_us), row);
  DescribeAsRun(program, all.executor, samples, row);
  AddCounters(all, samples.counters, row);
  if (samples.device_us > 0) {
    row.device_time_us = samples.device_us;
    row.queued_us = samples.queued_us;
  } else if (CallDevice(call) == DeviceKind::kCpu) {
    row.compute_floor_us = ComputeFloorUs(all.ceilings, samples, ComputeDType(program, call));
    row.memory_floor_us = MemoryFloorUs(all.ceilings, samples);
    row.floor_us = std::max(row.compute_floor_us, row.memory_floor_us);
  }
}

// Each is first the sum of its kernels. Where the VM timed it, that time then takes over.
void AddFunctionRows(const ProgramDef& program, const ProfileSamples& samples,
                     const std::vector<int32_t>& row_of_call, ProfileReport& report) {
  std::vector<std::vector<const ProfileRow*>> members(program.functions.size());
  for (size_t call = 0; call < row_of_call.size(); ++call) {
    if (row_of_call[call] < 0) continue;
    members[program.calls[call].function].push_back(&report.kernels[row_of_call[call]]);
  }
  for (size_t id = 0; id < members.size(); ++id) {
    ProfileRow row = MergeRows(program.functions[id].name, members[id]);
    row.function = row.name;
    row.calls = id == 0 ? 1 : 0;
    for (const ProfileRow* kernel : members[id]) row.calls = std::max(row.calls, kernel->calls);
    if (!report.isolated || members.size() == 1) row.inclusive_us = row.time_us;
    report.functions.push_back(std::move(row));
  }
  for (const FunctionSamples& function : samples.functions) {
    CheckSampleId(function.function, report.functions.size(), "function");
    ProfileRow& row = report.functions[function.function];
    SetRowTimes(function.self_us, function.calls, report.runs, row);
    row.inclusive_us = std::max(function.inclusive_us, row.time_us);  // They round differently.
    row.live_bytes = function.peak_bytes;
  }
}

void AddInstructionRows(const ProfileSamples& samples, ProfileReport& report) {
  if (samples.opcodes.empty()) return;
  report.instructions.resize(kOpcodeCount);
  for (int opcode = 0; opcode < kOpcodeCount; ++opcode) {
    report.instructions[opcode].name = OpcodeName(static_cast<Opcode>(opcode));
    report.instructions[opcode].device = DeviceName(DeviceKind::kCpu);
  }
  for (const OpcodeSamples& opcode : samples.opcodes) {
    CheckSampleId(opcode.opcode, kOpcodeCount, "opcode");
    SetRowTimes(opcode.time_us, opcode.calls, report.runs, report.instructions[opcode.opcode]);
  }
}

void AddTimeline(const ProfileSamples& samples, const std::vector<int32_t>& row_of_call,
                 ProfileReport& report) {
  const auto to_nanoseconds = [](double time_us) { return std::round(time_us * 1e3) / 1e3; };
  for (TimelineSpan span : samples.timeline) {
    RequireOfSamples(span.kind <= SpanKind::kDownload, "span");
    if (span.kind == SpanKind::kFunction) {
      CheckSampleId(span.id, report.functions.size(), "span");
    } else {
      CheckSampleId(span.id, row_of_call.size(), "span");
      span.id = row_of_call[span.id];
      RequireOfSamples(span.id >= 0, "span");
    }
    const double end_us = to_nanoseconds(span.start_us + span.duration_us);
    const double start_us = to_nanoseconds(span.start_us);
    report.timeline.push_back({static_cast<ProfileReport::Span::Kind>(span.kind), span.id, start_us,
                               to_nanoseconds(end_us - start_us), span.live_bytes});
  }
  report.timeline_us = to_nanoseconds(samples.timeline_us);
  report.timeline_truncated = samples.timeline_truncated;
}

double OverheadOfFastRuns(const ProfileSamples& samples) {
  std::vector<double> left_us = samples.total_us;
  for (const CallSamples& call : samples.calls) {
    for (size_t run = 0; run < left_us.size(); ++run) left_us[run] -= call.time_us[run];
  }
  return std::max(Summarize(left_us).p10_us, 0.0);
}

double ProbeSlowdownPercent(const ProfileSamples& samples) {
  std::vector<double> slowdowns;
  for (size_t run = 0; run < std::min(samples.total_us.size(), samples.unprofiled_us.size());
       ++run) {
    const double without = samples.unprofiled_us[run];
    slowdowns.push_back(100 * Fraction(samples.total_us[run] - without, without));
  }
  return Median(slowdowns);
}

}  // namespace

BenchReport MakeBenchReport(const BenchSamples& samples, const BenchOptions& options,
                            ReportContext context) {
  return {.setting = MakeSetting(std::move(context), samples.conditions, options.period_ms,
                                 samples.samples_us),
          .number = samples.number,
          .end_to_end = options.end_to_end,
          .time = Summarize(samples.samples_us),
          .samples_us = samples.samples_us};
}

ProfileReport MakeProfileReport(const ProgramDef& program, const ProfileSamples& samples,
                                const ProfileOptions& options, ReportContext context) {
  ProfileReport report;
  report.setting =
      MakeSetting(std::move(context), samples.conditions, options.period_ms, samples.total_us);
  CheckSampleTimes(samples.unprofiled_us, samples.unprofiled_us.size(), "run times");
  CheckSampleTimes(samples.on_core_us, samples.on_core_us.size(), "run times");
  const bool planned = samples.executor == ExecutorKind::kGraph;
  RequireOfSamples(planned ? program.plan.has_value() : samples.executor == ExecutorKind::kVm,
                   "executor");
  report.executor = ExecutorName(samples.executor);
  report.runs = std::ssize(samples.total_us);
  report.isolated = options.isolated;
  report.total = Summarize(samples.total_us);
  report.unprofiled = Summarize(samples.unprofiled_us);
  report.on_core = Summarize(samples.on_core_us);
  report.probe_ns_per_call = samples.probe_ns_per_call;
  report.probe_slowdown_percent = ProbeSlowdownPercent(samples);
  report.device_build_us = samples.device_build_us;
  report.has_counters = options.counters;
  report.ceilings = ReportedCeilings(samples.ceilings);
  report.peak_bytes = samples.peak_bytes;

  const StaticPlan plan = planned ? PlanForThreads(program, report.setting.threads) : StaticPlan();
  const std::vector<int32_t> row_of_call =
      DescribeProgram(program, planned ? &plan : nullptr, report);
  if (!planned) report.arena_bytes = samples.reserved_bytes;
  for (const CallSamples& call : samples.calls) {
    CheckSampleId(call.call, row_of_call.size(), "call");
    RequireOfSamples(row_of_call[call.call] >= 0, "call");
    AddCallSamples(program, samples, call, report.kernels[row_of_call[call.call]]);
  }
  if (!report.isolated) report.overhead_p10_us = OverheadOfFastRuns(samples);
  AddFunctionRows(program, samples, row_of_call, report);
  AddInstructionRows(samples, report);
  for (auto* rows : {&report.kernels, &report.functions, &report.instructions}) {
    for (ProfileRow& row : *rows) AddCounters(samples, {}, row);
  }
  AddTimeline(samples, row_of_call, report);
  AuditRows(report);
  report.findings = FindSavings(program, row_of_call, report);
  return report;
}

ProfileReport MakePlanProfile(const ProgramDef& program) {
  ProfileReport report;
  report.setting.model = program.model_name;
  report.setting.threads = program.plan->threads;
  report.executor = ExecutorName(ExecutorKind::kGraph);
  DescribeProgram(program, &*program.plan, report);
  for (ProfileRow& row : report.kernels) row.calls = 1;
  return report;
}

}  // namespace lamina
