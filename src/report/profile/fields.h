#pragma once

// The JSON names of the plain fields of benchmarks and profiles. Those of rows are in columns.h.

#include <array>

#include "measure/samples.h"
#include "report/documents.h"

namespace lamina {

inline constexpr std::array<const char*, kCounterCount> kCounterNames = {
    "cycles", "instructions", "cache_misses", "page_faults", "context_switches"};
inline constexpr std::array<std::string_view, 5> kSpanKindNames = {"call", "function", "kernel",
                                                                   "upload", "download"};

inline std::optional<double> CountOf(const ProfileRow& row, const std::string& counter) {
  const auto found = row.counters.find(counter);
  return found == row.counters.end() ? std::nullopt : std::optional(found->second);
}

inline bool HasRowOf(const ProfileReport& report, const ProfileReport::Span& span) {
  const bool is_function = span.kind == ProfileReport::Span::Kind::kFunction;
  return span.row >= 0 && span.row < std::ssize(is_function ? report.functions : report.kernels);
}

// The mean goes by another name in each place, so it is left out.
void ForEachSummaryField(auto& summary, const auto& visit) {
  visit("median_us", summary.median_us);
  visit("min_us", summary.min_us);
  visit("max_us", summary.max_us);
  visit("std_us", summary.std_us);
  visit("p10_us", summary.p10_us);
  visit("p90_us", summary.p90_us);
  visit("p99_us", summary.p99_us);
  visit("ci95_us", summary.ci95_us);
}

void ForEachSettingField(auto& setting, const auto& visit) {
  visit("version", setting.version);
  visit("model", setting.model);
  visit("notes", setting.notes);
  visit("warnings", setting.warnings);
  visit("input_shapes", setting.input_shapes);
  visit("assumed_shapes", setting.assumed_shapes);
  visit("threads", setting.threads);
  visit("pinned_cores", setting.pinned_cores);
  visit("period_ms", setting.period_ms);
  visit("max_latency_us", setting.max_latency_us);
  visit("missed_deadlines", setting.missed_deadlines);
  visit("off_core_percent", setting.off_core_percent);
  visit("calibration_us", setting.calibration.mean_us);
  visit("load_calibration_us", setting.load_calibration.mean_us);
}

void ForEachMachineField(auto& machine, const auto& visit) {
  visit("cpu", machine.cpu);
  visit("system", machine.system);
  visit("quota_cores", machine.quota_cores);
  visit("memory_bytes", machine.memory_bytes);
  visit("devices", machine.devices);
  visit("target", machine.target);
}

void ForEachCoreField(auto& core, const auto& visit) {
  visit("id", core.id);
  visit("capacity", core.capacity);
}

void ForEachBenchField(auto& report, const auto& visit) {
  visit("number", report.number);
  visit("end_to_end", report.end_to_end);
}

void ForEachProfileField(auto& report, const auto& visit) {
  visit("executor", report.executor);
  visit("runs", report.runs);
  visit("isolated", report.isolated);
  visit("total_us", report.total.mean_us);
  visit("unprofiled_us", report.unprofiled.mean_us);
  visit("on_core_us", report.on_core.mean_us);
  visit("overhead_p10_us", report.overhead_p10_us);
  visit("probe_ns_per_call", report.probe_ns_per_call);
  visit("probe_slowdown_percent", report.probe_slowdown_percent);
  visit("device_build_us", report.device_build_us);
  visit("peak_bytes", report.peak_bytes);
  ForEachTotalField(report, visit);
  visit("timeline_us", report.timeline_us);
  visit("timeline_truncated", report.timeline_truncated);
}

void ForEachTokenTrafficField(auto& report, const auto& visit) {
  visit("token_bytes", report.token_bytes);
  visit("token_bytes_per_us", report.token_bytes_per_us);
}

void ForEachPhaseField(auto& phase, const auto& visit) {
  visit("name", phase.name);
  visit("runs", phase.runs);
  visit("total_us", phase.total.mean_us);
  visit("unprofiled_us", phase.unprofiled.mean_us);
}

void ForEachFindingField(auto& finding, const auto& visit) {
  visit("kind", finding.kind);
  visit("text", finding.text);
  visit("saves_us", finding.saves_us);
  visit("saves_bytes", finding.saves_bytes);
  visit("layers", finding.layers);
}

void ForEachSpanField(auto& span, const auto& visit) {
  visit("row", span.row);
  visit("start_us", span.start_us);
  visit("duration_us", span.duration_us);
  visit("live_bytes", span.live_bytes);
}

void ForEachCeilingField(auto& ceilings, const auto& visit) {
  visit("float_ops_per_us", ceilings.float_ops_per_us);
  visit("int8_ops_per_us", ceilings.int8_ops_per_us);
}

void ForEachBandwidthField(auto& level, const auto& visit) {
  visit("working_set_bytes", level.working_set_bytes);
  visit("bytes_per_us", level.bytes_per_us);
}

}  // namespace lamina
