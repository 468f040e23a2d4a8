#include "report/profile/columns.h"
#include "report/profile/decoding_formats.h"
#include "report/profile/fields.h"
#include "report/profile/formats.h"
#include "report/profile/grouping.h"

namespace lamina {
namespace {

class ProfileJsonWriter {
 public:
  explicit ProfileJsonWriter(const ProfileReport& report) : report_(report) {}

  std::string Write(const RenderOptions& options) {
    const std::vector<ProfileRow> rows = SelectRows(report_, options);
    WriteSetting("profile", report_.setting, json_);
    ForEachProfileField(report_, field_);
    json_.Field("overhead_us", OverheadUs(report_, rows));
    WriteSummary("total_", report_.total, json_);
    WriteSummary("unprofiled_", report_.unprofiled, json_);
    WriteSummary("on_core_", report_.on_core, json_);
    WriteCeilings();
    if (report_.decoding) WritePhases();
    WriteContextUse(report_.context_use, json_);
    json_.Field("by", GroupByName(options.by));
    WriteRows("rows", rows);
    WriteRemovedLayers(report_.removed_layers, json_);
    WriteList("findings", report_.findings, json_,
              [this](const Finding& finding) { ForEachFindingField(finding, field_); });

    // The rest makes the document whole, whichever rows were asked for.
    if (options.by != GroupBy::kKernel || options.top != 0) WriteRows("kernels", report_.kernels);
    WriteRows("functions", report_.functions);
    WriteRows("instructions", report_.instructions);
    WriteList("buffers", report_.buffers, json_, [this](const PlannedBuffer& buffer) {
      ForEachBufferField(buffer, field_);
      field_("workspace", buffer.workspace);
    });
    WriteList("timeline", report_.timeline, json_, [this](const ProfileReport::Span& span) {
      json_.Field("kind", kSpanKindNames[static_cast<size_t>(span.kind)]);
      ForEachSpanField(span, field_);
    });
    return json_.Finish();
  }

 private:
  void WriteCeilings() {
    json_.Key("ceilings").BeginObject();
    ForEachCeilingField(report_.ceilings, field_);
    WriteList("bandwidth", report_.ceilings.bandwidth, json_,
              [this](const auto& level) { ForEachBandwidthField(level, field_); });
    json_.End();
  }

  void WritePhases() {
    WriteDecoding(report_.decoding, json_);
    ForEachTokenTrafficField(report_, field_);
    json_.Field("bandwidth_percent", 100 * TokenBandwidthFraction(report_));
    WriteList("phases", report_.phases, json_, [this](const ProfileReport::Phase& phase) {
      ForEachPhaseField(phase, field_);
      WriteSummary("total_", phase.total, json_);
      WriteSummary("unprofiled_", phase.unprofiled, json_);
    });
  }

  void WriteRows(std::string_view name, const std::vector<ProfileRow>& rows) {
    WriteList(name, rows, json_, [this](const ProfileRow& row) {
      ForEachRowField(row, field_);
      if (row.time) WriteSummary("", *row.time, json_);
      if (const std::optional<double> fraction = RooflineFraction(row)) {
        json_.Field("roofline_percent", 100 * *fraction).Field("bound", RooflineBound(row));
      }
      if (const std::optional<double> fraction = BandwidthFraction(row)) {
        json_.Field("bandwidth_percent", 100 * *fraction);
      }
      if (report_.has_counters) WriteCounters(row);
    });
  }

  void WriteCounters(const ProfileRow& row) {
    json_.Key("counters").BeginObject();
    for (const char* counter : kCounterNames) {
      const std::optional<double> count = CountOf(row, counter);
      count ? json_.Field(counter, *count) : json_.Field(counter, "unavailable");
    }
    json_.End();
  }

  const ProfileReport& report_;
  JsonWriter json_;
  FieldWriter field_{json_};
};

}  // namespace

std::string ProfileJson(const ProfileReport& report, const RenderOptions& options) {
  return ProfileJsonWriter(report).Write(options);
}

}  // namespace lamina
