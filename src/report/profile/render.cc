#include "base/error.h"
#include "report/profile/fields.h"
#include "report/profile/formats.h"
#include "report/report.h"

namespace lamina {
namespace {

std::string LatencyFailure(const Setting& setting, double median_us) {
  if (!setting.max_latency_us || median_us <= *setting.max_latency_us) return "";
  return fmt::format("the median latency of {} is {} over the limit of {}",
                     FormatDuration(median_us),
                     FormatPercent(median_us / *setting.max_latency_us - 1),
                     FormatDuration(*setting.max_latency_us));
}

}  // namespace

std::string FailureOf(const BenchReport& report) {
  return LatencyFailure(report.setting, report.time.median_us);
}

std::string FailureOf(const ProfileReport& report) {
  return LatencyFailure(report.setting, report.unprofiled.median_us);
}

std::string Render(const ProfileReport& report, const RenderOptions& options) {
  switch (options.format) {
    case Format::kJson:
      return ProfileJson(report, options);
    case Format::kCsv:
      return ProfileCsv(report, options);
    case Format::kTrace:
      return ProfileTrace(report);
    case Format::kHtml:
      return ProfilePage(report, options);
    case Format::kTable:
      break;
  }
  return ProfileTable(report, options);
}

std::string TableHeading(const Setting& setting, std::string_view rest,
                         const RenderOptions& options) {
  const Setting::Machine& machine = setting.machine;
  std::vector<std::string> parts = {
      fmt::format("{} on {} ({})", Plural(setting.threads, "thread"), machine.cpu, machine.target)};
  if (!setting.pinned_cores.empty()) parts.emplace_back("pinned");
  parts.emplace_back(rest);
  const std::string model = Elide(TerminalText(setting.model), options.width / 2) + ":";
  const std::string text = WrapText(model + " ", Join(parts, ", "), options.width);
  return Styled(model, Style::kBold, options.color) + text.substr(model.size()) + "\n";
}

std::string TableFact(std::string_view label, std::string_view text, const RenderOptions& options,
                      Style style) {
  const std::string lines = WrapText(fmt::format("{:<9} ", label), text, options.width);
  return Styled(label, style, options.color) + lines.substr(label.size());
}

std::string TableRemarks(const Setting& setting, const Summary& time, int64_t runs,
                         const RenderOptions& options) {
  std::string text;
  if (setting.period_ms > 0) {
    text +=
        TableFact("Pacing",
                  fmt::format("a run every {}: p99 {}, {} of {} missed",
                              FormatDuration(setting.period_ms * 1e3), FormatDuration(time.p99_us),
                              setting.missed_deadlines, Plural(runs, "deadline")),
                  options, setting.missed_deadlines > 0 ? Style::kRed : Style::kBold);
  }
  for (const std::string& note : setting.notes) text += TableFact("Note", note, options);
  for (const std::string& warning : setting.warnings) {
    text += TableFact("Warning", warning, options, Style::kYellow);
  }
  return text;
}

void WriteSetting(std::string_view kind, const Setting& setting, JsonWriter& json) {
  const FieldWriter write = {BeginReport(kind, json)};
  ForEachSettingField(setting, write);
  WriteSummary("calibration_", setting.calibration, json);
  WriteSummary("load_calibration_", setting.load_calibration, json);

  json.Key("machine").BeginObject();
  ForEachMachineField(setting.machine, write);
  json.Key("cores").BeginArray(JsonWriter::kOneLine);
  for (const Setting::Core& core : setting.machine.cores) {
    json.BeginObject();
    ForEachCoreField(core, write);
    json.End();
  }
  json.End().End();
}

void WriteSummary(std::string_view prefix, const Summary& summary, JsonWriter& json) {
  ForEachSummaryField(summary, [&](const char* name, double value) {
    json.Field(std::string(prefix) + name, value);
  });
}

}  // namespace lamina
