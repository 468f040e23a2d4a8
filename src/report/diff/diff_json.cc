#include "report/diff/diff_json.h"

#include "report/diff/diff.h"

namespace lamina {
namespace {

constexpr std::string_view kVerdictNames[] = {"same", "slower", "faster"};
constexpr std::string_view kGroupKindNames[] = {"matched", "added", "removed", "conversion",
                                                "float_fallback"};

constexpr auto kTotalFields = [](auto& side, const auto& visit) {
  visit("model", side.model);
  visit("time_us", side.time_us);
  visit("peak_bytes", side.peak_bytes);
  visit("arena_bytes", side.arena_bytes);
  visit("constant_bytes", side.constant_bytes);
};

constexpr auto kGroupFields = [](auto& side, const auto& visit) {
  visit("rows", side.rows);
  visit("kernels", side.kernels);
  visit("time_us", side.time_us);
  visit("flops", side.flops);
  visit("live_bytes", side.live_bytes);
  visit("workspace_bytes", side.workspace_bytes);
  visit("constant_bytes", side.constant_bytes);
};

// The objects "before" and "after" of a diff or a group. `for_each_field` lists a side's fields.
void WriteSides(const auto& owner, JsonWriter& json, const auto& for_each_field) {
  for_each_field(owner.before, FieldWriter{json.Key("before").BeginObject(JsonWriter::kOneLine)});
  json.End();
  for_each_field(owner.after, FieldWriter{json.Key("after").BeginObject(JsonWriter::kOneLine)});
  json.End();
}

void ReadSides(auto& owner, const JsonReader& read, const auto& for_each_field) {
  read.Require("before");
  read.Require("after");
  read.ReadObject("before", [&](const JsonReader& side) { for_each_field(owner.before, side); });
  read.ReadObject("after", [&](const JsonReader& side) { for_each_field(owner.after, side); });
}

}  // namespace

std::string_view VerdictName(DiffVerdict verdict) {
  return kVerdictNames[static_cast<size_t>(verdict)];
}

std::string_view GroupKindName(DiffGroup::Kind kind) {
  return kGroupKindNames[static_cast<size_t>(kind)];
}

std::string DiffJson(const DiffReport& diff) {
  JsonWriter json;
  WriteSides(diff, BeginReport(DiffReport::kKind, json), kTotalFields);
  json.Field("verdict", VerdictName(diff.verdict)).Field("change_percent", 100 * diff.change);
  json.Field("noise_percent", 100 * diff.noise);
  json.Field("machine_drift_percent", 100 * diff.machine_drift);
  if (diff.fail_above) json.Field("fail_above_percent", 100 * *diff.fail_above);
  json.Field("failures", diff.failures).Field("warnings", diff.warnings);
  WriteList("rows", diff.groups, json, [&json](const DiffGroup& group) {
    json.Field("name", group.name).Field("kind", GroupKindName(group.kind));
    json.Field("verdict", VerdictName(group.verdict)).Field("layers", group.layers);
    WriteSides(group, json, kGroupFields);
  });
  return json.Finish();
}

DiffReport ReadDiffReport(const JsonReader& document) {
  DiffReport diff = {.machine_drift = document.Get<double>("machine_drift_percent") / 100,
                     .change = document.Get<double>("change_percent") / 100,
                     .noise = document.Get<double>("noise_percent") / 100,
                     .verdict = ReadChoice<DiffVerdict>(document, "verdict", kVerdictNames)};
  ReadSides(diff, document, kTotalFields);
  document("fail_above_percent", diff.fail_above);
  if (diff.fail_above) *diff.fail_above /= 100;
  document("failures", diff.failures);
  document("warnings", diff.warnings);
  document.ReadList("rows", [&diff](const JsonReader& read) {
    diff.groups.push_back({.name = read.Get<std::string>("name"),
                           .kind = ReadChoice<DiffGroup::Kind>(read, "kind", kGroupKindNames),
                           .layers = read.Get<std::vector<std::string>>("layers"),
                           .verdict = ReadChoice<DiffVerdict>(read, "verdict", kVerdictNames)});
    ReadSides(diff.groups.back(), read, kGroupFields);
  });
  return diff;
}

}  // namespace lamina
