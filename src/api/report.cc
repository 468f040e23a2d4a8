// Every kind of report, and what makes, loads and saves one.

#include "lamina/report.h"

#include "base/file.h"
#include "base/options/option_spelling.h"
#include "report/buffers/pack_csv.h"
#include "report/compare/compare_report.h"
#include "report/diff/diff.h"
#include "report/fit/fit_report.h"
#include "report/inspect/inspect_report.h"
#include "report/memory/memory_report.h"
#include "report/outputs_report.h"
#include "report/report.h"
#include "text/decode.h"

namespace lamina {
namespace {

struct ReportKind {
  std::string_view name;
  // A member by which to know a file that does not state its kind, as those of version 0.1.0.
  std::string_view telltale;
  Report (*read)(const JsonReader& document);
  Report (*make)(const std::shared_ptr<const void>& data);  // All but its kind and data.
};

// A kind needs Render. It may have Validate, for what Render takes on trust, and FailureOf.
template <typename Data, Data (*kRead)(const JsonReader&)>
constexpr ReportKind KindOf(std::string_view telltale) {
  const auto read = [](const JsonReader& document) { return Report::Of(kRead(document)); };
  const auto make = [](const std::shared_ptr<const void>& untyped) {
    const auto data = std::static_pointer_cast<const Data>(untyped);
    std::string failure;
    if constexpr (requires { Validate(*data); }) Validate(*data);
    if constexpr (requires { FailureOf(*data); }) failure = FailureOf(*data);
    return Report([data](const RenderOptions& options) { return Render(*data, options); }, failure);
  };
  return {Data::kKind, telltale, read, make};
}

constexpr ReportKind kReportKinds[] = {
    KindOf<ProfileReport, ReadProfileReport>("total_us"),
    KindOf<BenchReport, ReadBenchReport>("samples_us"),
    KindOf<MemoryReport, ReadMemoryReport>("waste_bytes"),
    KindOf<DiffReport, ReadDiffReport>("verdict"),
    KindOf<CompareReport, ReadCompareReport>("against"),
    KindOf<InspectReport, ReadInspectReport>("blockers"),
    KindOf<PlanReport, ReadPlanReport>("height_bytes"),
    KindOf<FitReport, ReadFitReport>("frontier"),
    KindOf<RunReport, ReadRunReport>("outputs"),
};

const ReportKind& FindReportKind(std::string_view name) {
  for (const ReportKind& kind : kReportKinds) {
    if (kind.name == name) return kind;
  }
  ThrowUnsupported("it is a report of the kind '{}', which this release does not know", name);
}

// Sweeps belong to the Python package, so only their text is kept.
Report::Renderer SweepAsJson(std::string text) {
  return [text = std::move(text)](const RenderOptions& options) {
    if (options.format == Format::kJson) return text;
    ThrowUnsupported("only the command and the Python package render a sweep");
  };
}

// The other JSON that Lamina writes is for other programs to read.
void RefuseOtherJson(const JsonReader& document) {
  if (document.Has("traceevents")) {
    ThrowInvalid(
        "it is a trace, which Perfetto or chrome://tracing shows. For other views, write the "
        "profile with {}",
        SpellOption("profile_json"));
  }
  if (document.Has("arg_nodes")) ThrowInvalid("it is TVM's graph JSON, not a report");
  if (document.Has("modules")) ThrowInvalid("it is TVM's metadata.json, not a report");
  if (document.Has("tensors")) ThrowInvalid("it is the index of a dump, not a report");
}

}  // namespace

Report Report::OfKind(std::string_view kind_name, std::shared_ptr<const void> data) {
  const ReportKind& kind = FindReportKind(kind_name);
  Report report = kind.make(data);
  report.kind_ = kind.name;
  report.data_ = std::move(data);
  return report;
}

const void* Report::DataOfKind(std::string_view kind) const {
  if (kind_.empty()) ThrowInvalid("this report only renders, and holds no {} data", kind);
  if (kind != kind_) ThrowInvalid("this is a report of the kind '{}', not '{}'", kind_, kind);
  return data_.get();
}

Report CheckLatency(const Report& report, double max_latency_us) {
  if (!(max_latency_us > 0)) ThrowInvalid("the limit on latency must be above 0");
  const auto limited = [max_latency_us](auto data) {
    data.setting.max_latency_us = max_latency_us;
    return Report::Of(std::move(data));
  };
  return report.kind() == BenchReport::kKind ? limited(report.data<BenchReport>())
                                             : limited(report.data<ProfileReport>());
}

Report Report::FromJson(std::string_view json) {
  const JsonReader document = JsonReader::Parse(json);
  CheckSchema(document);
  if (document.Get<std::string>("kind") == "sweep") {
    Report sweep(SweepAsJson(DecodeText(json)));
    sweep.kind_ = "sweep";
    return sweep;
  }
  if (document.Has("kind")) return FindReportKind(document.Get<std::string>("kind")).read(document);
  RefuseOtherJson(document);
  for (const ReportKind& kind : kReportKinds) {
    if (document.Has(kind.telltale)) return kind.read(document);
  }
  ThrowInvalid("it is not one of Lamina's reports, which commands write in the json format");
}

Report Report::Load(const std::string& path) {
  const SharedBytes file = MapFile(path);
  try {
    return FromJson(file.text());
  } catch (const Error& error) {
    RethrowWithContext(error, path);
  }
}

void Report::Save(const std::string& path) const {
  WriteFile(path, Render({.format = Format::kJson}));
}

}  // namespace lamina
