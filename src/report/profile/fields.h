#pragma once

// The JSON name of each plain field of the documents. Writing, reading and CSV all walk these
// lists, with `visit(name, field)`, so that they cannot disagree. A released name never changes.

#include "report/documents.h"

namespace lamina {

inline constexpr std::array<std::string_view, kCounterCount> kCounterNames = {
    "cycles", "instructions", "cache_misses", "page_faults", "context_switches"};
inline constexpr std::array<std::string_view, 5> kSpanKindNames = {"call", "function", "kernel",
                                                                   "upload", "download"};

inline bool HasCounter(const ProfileReport& report, size_t counter) {
  return ((report.counters_available >> counter) & 1) != 0;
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
  visit("model", setting.context.model);
  visit("notes", setting.context.notes);
  visit("warnings", setting.context.warnings);
  visit("threads", setting.threads);
  visit("pinned_cores", setting.pinned_cores);
  visit("period_ms", setting.period_ms);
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
  visit("arena_bytes", report.arena_bytes);
  visit("constant_bytes", report.constant_bytes);
  visit("io_bytes", report.io_bytes);
  visit("texture_bytes", report.texture_bytes);
  visit("timeline_us", report.timeline_us);
  visit("timeline_truncated", report.timeline_truncated);
}

void ForEachRowField(auto& row, const auto& visit) {
  visit("name", row.name);
  visit("op", row.op);
  visit("kernel", row.kernel);
  visit("device", row.device);
  visit("compute_dtype", row.compute_dtype);
  visit("function", row.function);
  visit("layers", row.layers);
  visit("shared_layers", row.shared_layers);
  visit("cause", row.cause);
  visit("output_shape", row.output_shape);
  visit("output_dtype", row.output_dtype);
  visit("calls", row.calls);
  visit("time_us", row.time_us);
  visit("inclusive_us", row.inclusive_us);
  visit("device_time_us", row.device_time_us);
  visit("queued_us", row.queued_us);
  visit("workspace_bytes", row.workspace_bytes);
  visit("io_bytes", row.io_bytes);
  visit("constant_bytes", row.constant_bytes);
  visit("live_bytes", row.live_bytes);
  visit("flops", row.flops);
  visit("moved_bytes", row.moved_bytes);
  visit("compute_floor_us", row.compute_floor_us);
  visit("memory_floor_us", row.memory_floor_us);
  visit("floor_us", row.floor_us);
}

void ForEachBufferField(auto& buffer, const auto& visit) {
  visit("name", buffer.name);
  visit("lower", buffer.lower);
  visit("upper", buffer.upper);
  visit("size_bytes", buffer.size_bytes);
  visit("offset_bytes", buffer.offset_bytes);
  visit("workspace", buffer.workspace);
}

void ForEachSpanField(auto& span, const auto& visit) {
  visit("row", span.id);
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
