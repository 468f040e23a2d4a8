#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/option_spelling.h"
#include "report/profile/fields.h"
#include "report/report.h"
#include "text/json_value.h"

namespace lamina {
namespace {

using JsonType = JsonValue::Type;

// Far past any real figure, and small enough that sums and products of them stay finite.
constexpr double kLargestStoredNumber = 1e30;

void RequireJsonType(const JsonValue& value, JsonType type, std::string_view name) {
  constexpr std::array kNames = {"null", "true or false", "a number",
                                 "text", "a list",        "an object"};
  if (value.type == type) return;
  ThrowInvalid("'{}' is {}, but should be {}", name, kNames[static_cast<size_t>(value.type)],
               kNames[static_cast<size_t>(type)]);
}

void ReadJsonValue(const JsonValue& value, std::string_view name, std::string& text) {
  RequireJsonType(value, JsonType::kString, name);
  text = value.text;
}

// Spreadsheets and some converters put numbers in quotes.
double JsonNumberOf(const JsonValue& value, std::string_view name) {
  double number = 0;
  const char* end = value.text.data() + value.text.size();
  const std::from_chars_result parsed = std::from_chars(value.text.data(), end, number);
  if (parsed.ec == std::errc() && parsed.ptr == end && std::isfinite(number)) return number;
  RequireJsonType(value, JsonType::kNumber, name);
  return value.number;
}

void ReadJsonValue(const JsonValue& value, std::string_view name, bool& flag) {
  RequireJsonType(value, JsonType::kBool, name);
  flag = value.number != 0;
}

template <typename Number>
requires std::is_arithmetic_v<Number>
void ReadJsonValue(const JsonValue& value, std::string_view name, Number& number) {
  const double given = JsonNumberOf(value, name);
  const double most =
      std::is_integral_v<Number>
          ? std::min(static_cast<double>(std::numeric_limits<Number>::max()), 0x1p62)
          : kLargestStoredNumber;
  const bool may_be_negative = name.ends_with("_percent") || name == "start_us";
  if (given > most || given < (may_be_negative ? -most : 0)) {
    ThrowInvalid("'{}' is {}, which is out of range", name, given);
  }
  number = static_cast<Number>(given);
}

void ReadJsonValue(const JsonValue& value, std::string_view name, std::optional<double>& number) {
  ReadJsonValue(value, name, number.emplace());
}

template <typename Item>
void ReadJsonValue(const JsonValue& value, std::string_view name, std::vector<Item>& items) {
  RequireJsonType(value, JsonType::kArray, name);
  for (const JsonValue& item : value.items) ReadJsonValue(item, name, items.emplace_back());
}

// Reads the members of one object. A missing one keeps its default, and an unknown one is passed
// over, so that releases can read each other's profiles.
struct JsonFieldReader {
  const JsonValue& object;

  void operator()(std::string_view name, auto& field) const {
    if (const JsonValue* value = object.Find(name)) ReadJsonValue(*value, name, field);
  }

  void Require(std::string_view name) const {
    if (object.Find(name) == nullptr) ThrowInvalid("'{}' is missing", name);
  }

  void ReadSummary(const std::string& prefix, Summary& summary) const {
    if (object.Find(prefix + "median_us") == nullptr) {
      summary.median_us = summary.p10_us = summary.p90_us = summary.p99_us = summary.mean_us;
    }
    ForEachSummaryField(summary,
                        [&](const char* name, double& field) { (*this)(prefix + name, field); });
  }

  void ReadObject(std::string_view name, FunctionRef<void(const JsonFieldReader&)> read) const {
    const JsonValue* value = object.Find(name);
    if (value == nullptr) return;
    RequireJsonType(*value, JsonType::kObject, name);
    read({*value});
  }

  void ReadList(std::string_view name, FunctionRef<void(const JsonFieldReader&)> read) const {
    const JsonValue* list = object.Find(name);
    if (list == nullptr) return;
    RequireJsonType(*list, JsonType::kArray, name);
    for (size_t i = 0; i < list->items.size(); ++i) {
      try {
        RequireJsonType(list->items[i], JsonType::kObject, "the item");
        read({list->items[i]});
      } catch (const Error& error) {
        RethrowWithContext(error, fmt::format("{}[{}]", name, i));
      }
    }
  }
};

void CheckIsProfile(const JsonFieldReader& document) {
  const JsonValue& object = document.object;
  if (object.Find("traceevents") != nullptr) {
    ThrowInvalid("it is a trace, not a profile: write one with {}", SpellOption("profile_json"));
  }
  int64_t schema = kReportSchema;
  document("schema", schema);
  if (schema > kReportSchema) {
    ThrowUnsupported("it has schema {}, and this release reads up to {}", schema, kReportSchema);
  }
  if (object.Find("rows") == nullptr || object.Find("total_us") == nullptr) {
    ThrowInvalid("it is {}: write one with {}",
                 object.Find("samples_us") != nullptr
                     ? "a benchmark, not a profile"
                     : "not a profile, which has 'rows' and 'total_us'",
                 SpellOption("profile_json"));
  }
}

void ReadSetting(const JsonFieldReader& document, Setting& setting) {
  ForEachSettingField(setting, document);
  document.ReadSummary("calibration_", setting.calibration);
  document.ReadSummary("load_calibration_", setting.load_calibration);
  MachineInfo& machine = setting.context.machine;
  document.ReadObject("machine", [&](const JsonFieldReader& read) {
    ForEachMachineField(machine, read);
    std::string target;
    read("target", target);
    for (const Target known : {Target::kX86V3, Target::kX86V4, Target::kAarch64}) {
      if (target == TargetName(known)) machine.target = known;
    }
    read.ReadList("cores", [&](const JsonFieldReader& read_core) {
      Core& core = machine.cores.emplace_back();
      read_core("id", core.id);
      read_core("capacity", core.capacity);
    });
  });
}

void ReadRows(const JsonFieldReader& document, std::string_view name, ProfileReport& report,
              std::vector<ProfileRow>& rows) {
  document.ReadList(name, [&](const JsonFieldReader& read) {
    read.Require("name");
    read.Require("time_us");
    ProfileRow& row = rows.emplace_back();
    row.calls = 1;
    ForEachRowField(row, read);
    if (read.object.Find("median_us") != nullptr) {
      row.time = Summary{.mean_us = row.time_us};
      read.ReadSummary("", *row.time);
    }
    read.ReadObject("counters", [&](const JsonFieldReader& counters) {
      report.has_counters = true;
      for (size_t i = 0; i < kCounterCount; ++i) {
        const JsonValue* count = counters.object.Find(kCounterNames[i]);
        if (count == nullptr || count->type != JsonType::kNumber) continue;
        counters(kCounterNames[i], row.counters[i]);
        report.counters_available |= 1U << i;
      }
    });
  });
}

void ReadTimeline(const JsonFieldReader& document, ProfileReport& report) {
  document.ReadList("timeline", [&](const JsonFieldReader& read) {
    std::string kind;
    read("kind", kind);
    const auto* known = std::find(kSpanKindNames.begin(), kSpanKindNames.end(), kind);
    if (known == kSpanKindNames.end()) return;
    TimelineSpan span = {.kind = static_cast<SpanKind>(known - kSpanKindNames.begin())};
    ForEachSpanField(span, read);
    // People cut rows out of a profile, and what is left is still worth comparing.
    const auto& rows = span.kind == SpanKind::kFunction ? report.functions : report.kernels;
    if (span.id < std::ssize(rows)) report.timeline.push_back(span);
  });
}

}  // namespace

ProfileReport ReadProfileReport(std::string_view json) {
  const JsonValue root = ParseJsonObject(json);
  const JsonFieldReader document = {root};
  CheckIsProfile(document);

  ProfileReport report;
  ReadSetting(document, report.setting);
  ForEachProfileField(report, document);
  document.ReadSummary("total_", report.total);
  document.ReadSummary("unprofiled_", report.unprofiled);
  document.ReadSummary("on_core_", report.on_core);
  document.ReadObject("ceilings", [&](const JsonFieldReader& read) {
    ForEachCeilingField(report.ceilings, read);
    read.ReadList("bandwidth", [&](const JsonFieldReader& read_level) {
      ForEachBandwidthField(report.ceilings.bandwidth.emplace_back(), read_level);
    });
  });
  ReadRows(document, root.Find("kernels") != nullptr ? "kernels" : "rows", report, report.kernels);
  ReadRows(document, "functions", report, report.functions);
  ReadRows(document, "instructions", report, report.instructions);
  document.ReadList("removed_layers", [&](const JsonFieldReader& read) {
    RemovedLayer& layer = report.removed_layers.emplace_back();
    read("name", layer.id);
    read("reason", layer.reason);
  });
  document.ReadList("buffers", [&](const JsonFieldReader& read) {
    ForEachBufferField(report.buffers.emplace_back(), read);
  });
  ReadTimeline(document, report);
  return report;
}

}  // namespace lamina
