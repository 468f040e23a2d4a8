#include "report/buffers/pack_csv.h"
#include "text/text.h"

namespace lamina {
namespace {

void ForEachPlanField(auto& report, const auto& visit) {
  visit("fits", report.fits);
  visit("height_bytes", report.height_bytes);
  visit("lower_bound_bytes", report.lower_bound_bytes);
  visit("summary", report.summary);
  visit("csv", report.csv);
}

std::string PlanJson(const PlanReport& report) {
  JsonWriter json;
  const FieldWriter write = {BeginReport(PlanReport::kKind, json)};
  ForEachPlanField(report, write);
  WriteList("buffers", report.buffers, json,
            [&](const PlannedBuffer& buffer) { ForEachBufferField(buffer, write); });
  return json.Finish();
}

}  // namespace

std::string Render(const PlanReport& report, const RenderOptions& options) {
  if (options.format == Format::kCsv) return report.csv;
  if (options.format == Format::kTable) return TerminalText(report.summary) + "\n";
  if (options.format == Format::kJson) return PlanJson(report);
  ThrowNoSuchFormat("a packing", options.format);
}

PlanReport ReadPlanReport(const JsonReader& document) {
  document.Require("csv");
  PlanReport report;
  ForEachPlanField(report, document);
  try {
    ReadPackedCsv(report);
  } catch (const Error& error) {
    RethrowWithContext(error, "'csv'");
  }
  // The table's names are as a spreadsheet must see them, and the list's as they were given.
  size_t index = 0;
  document.ReadList("buffers", [&](const JsonReader& read) {
    if (index < report.buffers.size()) read("name", report.buffers[index++].name);
  });
  return report;
}

}  // namespace lamina
