#include "base/format.h"
#include "measure/statistics.h"
#include "report/profile/columns.h"
#include "report/profile/fields.h"
#include "report/profile/formats.h"
#include "report/profile/grouping.h"

namespace lamina {
namespace {

std::string CsvCell(const std::string& text) { return CsvText(text); }
std::string CsvCell(int64_t number) { return std::to_string(number); }
std::string CsvCell(double number) { return fmt::format("{}", number); }
std::string CsvCell(std::optional<double> number) { return number ? CsvCell(*number) : ""; }

std::string CsvCell(const std::vector<std::string>& names) {
  // Not a semicolon: some spreadsheets split there, and would find a formula in a later name.
  return CsvText(Join(names, " | "));
}

std::string CsvCell(const std::vector<int64_t>& dims) {
  std::vector<std::string> parts;
  parts.reserve(dims.size());
  for (const int64_t dim : dims) parts.push_back(std::to_string(dim));
  return Join(parts, "x");
}

// The line for `row`, or the titles.
std::string CsvLine(const ProfileReport& report, const ProfileRow& row, bool titles) {
  std::vector<std::string> cells;
  const auto add = [&](std::string_view name, const auto& value) {
    cells.push_back(titles ? std::string(name) : CsvCell(value));
  };
  ForEachRowField(row, add);
  double whole_us = report.total.mean_us;
  for (const ProfileReport::Phase& phase : report.phases) {
    if (phase.name == row.phase) whole_us = phase.total.mean_us;
  }
  add("share_percent", 100 * Fraction(row.time_us, whole_us));
  const Summary time = row.time.value_or(Summary());
  ForEachSummaryField(time, [&](std::string_view name, double value) {
    add(name, row.time ? std::optional(value) : std::nullopt);
  });
  const std::optional<double> roofline = RooflineFraction(row);
  add("roofline_percent", roofline ? std::optional(100 * *roofline) : std::nullopt);
  add("bound", std::string(RooflineBound(row)));
  if (report.decoding) {
    const std::optional<double> bandwidth = BandwidthFraction(row);
    add("bandwidth_percent", bandwidth ? std::optional(100 * *bandwidth) : std::nullopt);
  }
  for (const char* counter : kCounterNames) {
    const std::optional<double> count = CountOf(row, counter);
    if (report.has_counters) add(counter, count ? CsvCell(*count) : "unavailable");
  }
  return Join(cells, ",") + '\n';
}

}  // namespace

std::string ProfileCsv(const ProfileReport& report, const RenderOptions& options) {
  std::string text = CsvLine(report, {}, true);
  for (const ProfileRow& row : SelectRows(report, options)) text += CsvLine(report, row, false);
  return text;
}

}  // namespace lamina
