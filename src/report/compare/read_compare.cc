#include <algorithm>
#include <cmath>

#include "report/compare/compare_report.h"

namespace lamina {
namespace {

// JSON has no infinities, so they were written as null.
std::optional<CompareRow::Deviation> ReadDeviation(const JsonReader& row,
                                                   const std::string& prefix) {
  const std::string max_error = prefix + "_max_error";
  if (!row.Has(max_error) && !row.HasNull(max_error)) return std::nullopt;
  const JsonReader read = row.AnyNumber();
  CompareRow::Deviation error = {.max_error = read.Get(max_error, HUGE_VAL),
                                 .relative_error = read.Get(prefix + "_relative_error", HUGE_VAL)};
  error.snr_db = read.Get(prefix + "_snr_db", error.max_error == 0 ? HUGE_VAL : -HUGE_VAL);
  return error;
}

CompareRow ReadCompareRow(const JsonReader& read) {
  read.Require("name");
  return {.name = read.Get<std::string>("name"),
          .kernel = read.Get<std::string>("kernel"),
          .layers = read.Get<std::vector<std::string>>("layers"),
          .tensor = read.Get<std::string>("tensor"),
          .departs = read.Get<bool>("departs"),
          .own = ReadDeviation(read, "own"),
          .inherited = ReadDeviation(read, "inherited"),
          .cumulative = ReadDeviation(read, "cumulative")};
}

}  // namespace

CompareReport ReadCompareReport(const JsonReader& document) {
  CompareReport report;
  document("model", report.model);
  document("against", report.against);
  document("runs", report.runs);
  document.AnyNumber()("tolerance", report.tolerance);
  document("nonfinite_output", report.nonfinite_output);
  document("notes", report.notes);
  document("warnings", report.warnings);
  document.ReadList("rows",
                    [&](const JsonReader& read) { report.rows.push_back(ReadCompareRow(read)); });
  document.ReadObject("first_nonfinite", [&](const JsonReader& read) {
    report.first_nonfinite = {read.Get<std::string>("name"), read.Get<std::string>("tensor"),
                              read.Get<std::string>("value") == "nan" ? std::nan("") : HUGE_VAL,
                              read.Get<int64_t>("frame")};
  });

  // Version 0.1.0 stored these two only through what follows from them.
  report.ranks_by_snr = document.Get("ranks_by_snr", !report.tolerance);
  if (!report.nonfinite_output && !document.Get("passed", true) &&
      !document.Has("first_departure")) {
    report.nonfinite_output = "";
  }
  return report;
}

void Validate(const CompareReport& report) {
  if (report.rows.empty()) ThrowInvalid("the comparison has no rows");
}

}  // namespace lamina
