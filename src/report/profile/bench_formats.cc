#include "base/format.h"
#include "report/profile/decoding_formats.h"
#include "report/profile/fields.h"
#include "report/profile/formats.h"
#include "report/report.h"
#include "text/text_table.h"

namespace lamina {
namespace {

std::string BenchTable(const BenchReport& report, const RenderOptions& options) {
  const Summary& time = report.time;
  const int64_t samples = std::ssize(report.samples_us);
  // Samples that average several runs hide the tail.
  const auto tail = [&report](double time_us) {
    return report.number == 1 ? FormatDuration(time_us) : "";
  };
  std::vector<Column> columns;
  for (const char* title : {"Median", "Mean", "Std", "Min", "p90", "p99", "Max", "Runs/s"}) {
    columns.push_back({title, Align::kRight});
  }
  TextTable table(std::move(columns));
  table.AddRow({{FormatDuration(time.median_us), Style::kBold},
                FormatDuration(time.mean_us),
                FormatDuration(time.std_us),
                FormatDuration(time.min_us),
                tail(time.p90_us),
                tail(time.p99_us),
                FormatDuration(time.max_us),
                time.mean_us > 0 ? FormatCount(1e6 / time.mean_us) : ""});
  const std::string method =
      fmt::format("{} of {}{}", Plural(samples, "sample"), Plural(report.number, "run"),
                  report.end_to_end ? ", with input and output copies" : "");
  const std::string remarks = TableRemarks(report.setting, time, samples, options);
  const std::string decoding =
      report.decoding
          ? fmt::format("{}\nThe prompt and {}:\n", DecodingFacts(*report.decoding, options),
                        Plural(report.decoding->new_tokens, "new token"))
          : "";
  return TableHeading(report.setting, method, options) + decoding +
         table.Render(options.width, options.color) + (remarks.empty() ? "" : "\n" + remarks);
}

std::string BenchJson(const BenchReport& report) {
  JsonWriter json;
  WriteSetting("bench", report.setting, json);
  json.Field("repeat", report.samples_us.size());
  ForEachBenchField(report, FieldWriter{json});
  WriteDecoding(report.decoding, json);
  json.Field("mean_us", report.time.mean_us);
  WriteSummary("", report.time, json);
  return json.Field("samples_us", report.samples_us).Finish();
}

std::string BenchCsv(const BenchReport& report) {
  std::string text = "sample,time_us\n";
  for (size_t i = 0; i < report.samples_us.size(); ++i) {
    text += fmt::format("{},{}\n", i, report.samples_us[i]);
  }
  return text;
}

}  // namespace

std::string Render(const BenchReport& report, const RenderOptions& options) {
  if (options.format == Format::kTable) return BenchTable(report, options);
  if (options.format == Format::kJson) return BenchJson(report);
  if (options.format == Format::kCsv) return BenchCsv(report);
  ThrowNoSuchFormat("a benchmark", options.format);
}

}  // namespace lamina
