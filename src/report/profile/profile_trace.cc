#include <algorithm>

#include "base/error.h"
#include "report/profile/fields.h"
#include "report/profile/formats.h"

namespace lamina {
namespace {

constexpr int kHostLane = 1;
constexpr int kDeviceLane = 2;

JsonWriter& BeginTraceEvent(JsonWriter& json, std::string_view phase, std::string_view name,
                            int lane) {
  json.BeginObject(JsonWriter::kOneLine).Field("ph", phase).Field("name", name);
  return json.Field("pid", 1).Field("tid", lane);
}

void NameTraceLane(JsonWriter& json, std::string_view what, int lane, std::string_view name) {
  BeginTraceEvent(json, "M", what, lane).Key("args").BeginObject().Field("name", name).End().End();
}

void WriteLiveBytes(JsonWriter& json, double time_us, int64_t bytes) {
  BeginTraceEvent(json, "C", "live_bytes", kHostLane).Field("ts", time_us);
  json.Key("args").BeginObject().Field("bytes", bytes).End().End();
}

bool IsOnDevice(const ProfileReport::Span& span) {
  return span.kind >= ProfileReport::Span::Kind::kDeviceKernel;
}

void WriteTraceSpan(JsonWriter& json, const ProfileReport& report,
                    const ProfileReport::Span& span) {
  const bool is_function = span.kind == ProfileReport::Span::Kind::kFunction;
  const ProfileRow& row = is_function ? report.functions[span.row] : report.kernels[span.row];
  BeginTraceEvent(json, "X", row.name, IsOnDevice(span) ? kDeviceLane : kHostLane);
  json.Field("cat", kSpanKindNames[static_cast<size_t>(span.kind)]);
  json.Field("ts", span.start_us).Field("dur", span.duration_us);
  if (!is_function) {
    json.Key("args").BeginObject().Field("op", row.op).Field("kernel", row.kernel);
    json.Field("layers", row.layers).Field("output_shape", row.output_shape);
    json.Field("workspace_bytes", row.workspace_bytes).End();
  }
  json.End();
}

}  // namespace

std::string ProfileTrace(const ProfileReport& report) {
  if (report.isolated)
    ThrowInvalid("isolated kernels do not run in one timeline, so have no trace");
  JsonWriter json;
  json.BeginObject().Field("schema", kReportSchema).Field("displayTimeUnit", "ns");
  json.Key("otherData").BeginObject(JsonWriter::kOneLine);
  json.Field("cpu", report.setting.machine.cpu).Field("threads", report.setting.threads);
  json.Field("truncated", report.timeline_truncated).End();

  json.Key("traceEvents").BeginArray();
  NameTraceLane(json, "process_name", kHostLane, report.setting.model);
  NameTraceLane(json, "thread_name", kHostLane, DeviceName(DeviceKind::kCpu));
  if (std::any_of(report.timeline.begin(), report.timeline.end(), IsOnDevice)) {
    NameTraceLane(json, "thread_name", kDeviceLane, DeviceName(DeviceKind::kOpenCl));
  }
  int64_t live_bytes = -1;
  for (const ProfileReport::Span& span : report.timeline) {
    WriteTraceSpan(json, report, span);
    if (span.kind != ProfileReport::Span::Kind::kCall || span.live_bytes == live_bytes) continue;
    live_bytes = span.live_bytes;
    WriteLiveBytes(json, span.start_us, live_bytes);
  }
  if (!report.timeline_truncated) WriteLiveBytes(json, report.timeline_us, 0);
  return json.Finish();
}

}  // namespace lamina
