#include "capi/recorded_json.h"

#include "base/text/json_writer.h"
#include "lamina/version.h"
#include "measure/machine.h"

namespace lamina::capi {
namespace {

void WriteTimes(const std::string& prefix, const Summary& time, JsonWriter& json) {
  const std::pair<const char*, double> fields[] = {
      {"median_us", time.median_us}, {"min_us", time.min_us},  {"max_us", time.max_us},
      {"std_us", time.std_us},       {"p10_us", time.p10_us},  {"p90_us", time.p90_us},
      {"p99_us", time.p99_us},       {"ci95_us", time.ci95_us}};
  for (const auto& [name, value] : fields) json.Field(prefix + name, value);
}

void WriteRows(std::string_view name, const std::vector<ProfileRow>& rows, JsonWriter& json) {
  json.Key(name).BeginArray();
  for (const ProfileRow& row : rows) {
    json.BeginObject(JsonWriter::kOneLine).Field("name", row.name).Field("op", row.op);
    json.Field("kernel", row.kernel).Field("device", row.device);
    json.Field("compute_dtype", row.compute_dtype).Field("function", row.function);
    json.Field("layers", row.layers).Field("shared_layers", row.shared_layers);
    json.Field("cause", row.cause).Field("output_shape", row.output_shape);
    json.Field("output_dtype", row.output_dtype).Field("calls", row.calls);
    json.Field("time_us", row.time_us).Field("workspace_bytes", row.workspace_bytes);
    json.Field("io_bytes", row.io_bytes).Field("constant_bytes", row.constant_bytes);
    json.Field("live_bytes", row.live_bytes).Field("flops", row.flops);
    json.Field("moved_bytes", row.moved_bytes);
    if (row.time) WriteTimes("", *row.time, json);
    json.End();
  }
  json.End();
}

void WriteMachine(JsonWriter& json) {
  const MachineInfo machine = DescribeMachine();
  json.Key("machine").BeginObject().Field("cpu", machine.cpu).Field("system", machine.system);
  json.Field("quota_cores", machine.quota_cores).Field("memory_bytes", machine.memory_bytes);
  json.Field("target", TargetName(machine.target)).Key("cores").BeginArray();
  for (const Core& core : machine.cores) {
    json.BeginObject(JsonWriter::kOneLine).Field("id", core.id);
    json.Field("capacity", core.capacity).End();
  }
  json.End().End();
}

void WriteMemory(const ProfileReport& report, JsonWriter& json) {
  json.Field("peak_bytes", report.peak_bytes).Field("total_bytes", report.total_bytes());
  json.Field("constant_bytes", report.constant_bytes).Field("arena_bytes", report.arena_bytes);
  json.Field("io_bytes", report.io_bytes).Field("state_bytes", report.state_bytes);
  json.Field("texture_bytes", report.texture_bytes).Field("runtime_bytes", report.runtime_bytes);
  json.Field("source_constant_bytes", report.source_constant_bytes);
  json.Field("total_budget_bytes", report.total_budget_bytes).Key("buffers").BeginArray();
  for (const auto& buffer : report.buffers) {
    json.BeginObject(JsonWriter::kOneLine).Field("name", buffer.name);
    json.Field("lower", buffer.lower).Field("upper", buffer.upper);
    json.Field("size_bytes", buffer.size_bytes).Field("offset_bytes", buffer.offset_bytes);
    json.Field("workspace", buffer.workspace).End();
  }
  json.End();
}

}  // namespace

std::string RecordedProfileJson(const ProfileReport& report) {
  JsonWriter json;
  json.BeginObject().Field("schema", 1).Field("kind", ProfileReport::kKind);
  json.Field("version", Version()).Field("model", report.setting.model).Key("notes").BeginArray();
  json.Value("recorded inside a product, so there is no roofline and no timeline").End();
  json.Field("input_shapes", report.setting.input_shapes).Field("threads", report.setting.threads);
  WriteMachine(json);
  json.Field("executor", report.executor).Field("runs", report.runs);
  json.Field("total_us", report.total.mean_us);
  WriteTimes("total_", report.total, json);
  WriteRows("rows", report.kernels, json);
  WriteRows("functions", report.functions, json);
  json.Key("removed_layers").BeginArray();
  for (const AbsentLayer& layer : report.removed_layers) {
    json.BeginObject(JsonWriter::kOneLine).Field("name", layer.name);
    json.Field("reason", layer.reason).End();
  }
  WriteMemory(report, json.End());
  return json.Finish();
}

}  // namespace lamina::capi
