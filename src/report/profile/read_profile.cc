#include <algorithm>

#include "base/options/option_spelling.h"
#include "measure/statistics.h"
#include "report/profile/columns.h"
#include "report/profile/decoding_formats.h"
#include "report/profile/fields.h"
#include "report/report.h"

namespace lamina {
namespace {

// `mean_us` stands in for the percentiles of a file that has only means.
Summary ReadSummary(const JsonReader& read, const std::string& prefix, double mean_us) {
  Summary summary = {.mean_us = mean_us};
  if (!read.Has(prefix + "median_us")) {
    summary.median_us = summary.p10_us = summary.p90_us = summary.p99_us = mean_us;
  }
  ForEachSummaryField(summary,
                      [&](const char* name, double& field) { read(prefix + name, field); });
  return summary;
}

void CheckIsProfile(const JsonReader& document) {
  if (document.Has("traceevents")) {
    ThrowInvalid("it is a trace, not a profile: write one with {}", SpellOption("profile_json"));
  }
  CheckSchema(document);
  if (!document.Has("rows") || !document.Has("total_us")) {
    ThrowInvalid("it is {}: write one with {}",
                 document.Has("samples_us") ? "a benchmark, not a profile"
                                            : "not a profile, which has 'rows' and 'total_us'",
                 SpellOption("profile_json"));
  }
}

Setting ReadSetting(const JsonReader& document) {
  Setting setting;
  ForEachSettingField(setting, document);
  setting.calibration = ReadSummary(document, "calibration_", setting.calibration.mean_us);
  setting.load_calibration =
      ReadSummary(document, "load_calibration_", setting.load_calibration.mean_us);
  document.ReadObject("machine", [&](const JsonReader& read) {
    ForEachMachineField(setting.machine, read);
    read.ReadList("cores", [&](const JsonReader& read_core) {
      ForEachCoreField(setting.machine.cores.emplace_back(), read_core);
    });
  });
  return setting;
}

std::vector<ProfileRow> ReadRows(const JsonReader& document, std::string_view name,
                                 bool& has_counters) {
  std::vector<ProfileRow> rows;
  document.ReadList(name, [&](const JsonReader& read) {
    read.Require("name");
    read.Require("time_us");
    ProfileRow& row = rows.emplace_back();
    row.calls = 1;
    ForEachRowField(row, read);
    if (read.Has("median_us")) row.time = ReadSummary(read, "", row.time_us);
    read.ReadObject("counters", [&](const JsonReader& counters) {
      has_counters = true;
      for (const char* counter : kCounterNames) {
        if (counters.HasNumber(counter)) counters(counter, row.counters[counter]);
      }
    });
  });
  return rows;
}

void ReadTimeline(const JsonReader& document, ProfileReport& report) {
  using Span = ProfileReport::Span;
  document.ReadList("timeline", [&](const JsonReader& read) {
    const auto kind = read.Get<std::string>("kind");
    const auto* known = std::find(kSpanKindNames.begin(), kSpanKindNames.end(), kind);
    if (known == kSpanKindNames.end()) return;
    Span span = {.kind = static_cast<Span::Kind>(known - kSpanKindNames.begin())};
    ForEachSpanField(span, [&read](std::string_view name, auto& field) {
      // A GPU's clock can put the start of its work before that of the run.
      (name == "start_us" ? read.AnyNumber() : read)(name, field);
    });
    // People cut rows out of a profile, and what is left is still worth comparing.
    if (HasRowOf(report, span)) report.timeline.push_back(span);
  });
}

void ReadPhases(const JsonReader& document, ProfileReport& report) {
  report.decoding = ReadDecoding(document);
  report.context_use = ReadContextUse(document);
  ForEachTokenTrafficField(report, document);
  document.ReadList("phases", [&](const JsonReader& read) {
    ProfileReport::Phase& phase = report.phases.emplace_back();
    ForEachPhaseField(phase, read);
    phase.total = ReadSummary(read, "total_", phase.total.mean_us);
    phase.unprofiled = ReadSummary(read, "unprofiled_", phase.unprofiled.mean_us);
  });
}

}  // namespace

BenchReport ReadBenchReport(const JsonReader& document) {
  document.Require("samples_us");
  BenchReport report = {.setting = ReadSetting(document)};
  ForEachBenchField(report, document);
  document("samples_us", report.samples_us);
  report.time = Summarize(report.samples_us);
  report.decoding = ReadDecoding(document);
  return report;
}

ProfileReport ReadProfileReport(const JsonReader& document) {
  CheckIsProfile(document);
  ProfileReport report = {.setting = ReadSetting(document)};
  ForEachProfileField(report, document);
  report.total = ReadSummary(document, "total_", report.total.mean_us);
  report.unprofiled = ReadSummary(document, "unprofiled_", report.unprofiled.mean_us);
  report.on_core = ReadSummary(document, "on_core_", report.on_core.mean_us);
  document.ReadObject("ceilings", [&](const JsonReader& read) {
    ForEachCeilingField(report.ceilings, read);
    read.ReadList("bandwidth", [&](const JsonReader& read_level) {
      ForEachBandwidthField(report.ceilings.bandwidth.emplace_back(), read_level);
    });
  });
  report.kernels =
      ReadRows(document, document.Has("kernels") ? "kernels" : "rows", report.has_counters);
  report.functions = ReadRows(document, "functions", report.has_counters);
  report.instructions = ReadRows(document, "instructions", report.has_counters);
  report.removed_layers = ReadRemovedLayers(document);
  document.ReadList("buffers", [&](const JsonReader& read) {
    ForEachBufferField(report.buffers.emplace_back(), read);
    read("workspace", report.buffers.back().workspace);
  });
  document.ReadList("findings", [&](const JsonReader& read) {
    ForEachFindingField(report.findings.emplace_back(), read);
  });
  ReadTimeline(document, report);
  ReadPhases(document, report);
  return report;
}

void Validate(const ProfileReport& report) {
  constexpr size_t kMostPhases = 16;  // Each is searched for among all the rows.
  if (report.phases.size() > kMostPhases)
    ThrowOverLimit("a profile has at most {} phases", kMostPhases);
  for (const ProfileReport::Span& span : report.timeline) {
    if (!HasRowOf(report, span))
      ThrowInvalid("the timeline names row {}, which is missing", span.row);
  }
}

}  // namespace lamina
