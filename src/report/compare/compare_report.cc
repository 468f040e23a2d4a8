#include "report/compare/compare_report.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "report/call_facts.h"
#include "text/text_table.h"

namespace lamina {
namespace {

using MaybeDeviation = std::optional<CompareRow::Deviation>;

// Own error where it is known. A dump cannot be run on other inputs, so it gives only the total.
const MaybeDeviation& JudgedError(const CompareRow& row) {
  return row.own ? row.own : row.cumulative;
}

const CompareRow* FirstDeparture(const CompareReport& report) {
  const auto first = std::find_if(report.rows.begin(), report.rows.end(),
                                  [](const CompareRow& row) { return row.departs; });
  return first == report.rows.end() ? nullptr : &*first;
}

// One that is infinite is stored as none.
double ToleranceOf(const CompareReport& report) { return report.tolerance.value_or(HUGE_VAL); }

std::string RelativeErrorText(const MaybeDeviation& error) {
  if (!error) return "";
  return error->max_error == 0 ? "0" : fmt::format("{:.1e}", error->relative_error);
}

std::string SnrText(const MaybeDeviation& error) {
  if (!error) return "";
  return error->max_error == 0 ? "exact" : fmt::format("{:.1f} dB", error->snr_db);
}

std::string NonFiniteText(const CompareReport::NonFinite& found, int64_t frames) {
  return fmt::format("the first {} appears in {} (tensor '{}'{})",
                     std::isnan(found.value) ? "NaN" : "infinity", found.layer, found.tensor,
                     frames > 1 ? fmt::format(", frame {}", found.frame) : "");
}

// Positions of the rows from the lowest signal-to-noise ratio to the highest.
std::vector<size_t> NoisiestFirst(const CompareReport& report, bool by_own_error) {
  std::vector<double> noise;
  noise.reserve(report.rows.size());
  for (const CompareRow& row : report.rows) {
    const MaybeDeviation& error = by_own_error ? JudgedError(row) : row.cumulative;
    noise.push_back(error ? -error->snr_db : -HUGE_VAL);
  }
  return TopPositions(noise, static_cast<int>(noise.size()));
}

std::vector<size_t> NoiseRanks(const CompareReport& report, bool by_own_error) {
  std::vector<size_t> ranks(report.rows.size());
  size_t rank = 0;
  for (const size_t position : NoisiestFirst(report, by_own_error)) ranks[position] = ++rank;
  return ranks;
}

std::vector<std::string> ShortRowNames(const CompareReport& report) {
  std::vector<std::string> names;
  names.reserve(report.rows.size());
  for (const CompareRow& row : report.rows) names.push_back(row.name);
  return ShortenNames(names);
}

std::string ErrorsTable(const CompareReport& report, const RenderOptions& options) {
  std::vector<double> errors;
  errors.reserve(report.rows.size());
  for (const CompareRow& row : report.rows) {
    errors.push_back(JudgedError(row).value_or(CompareRow::Deviation()).relative_error);
  }
  const std::vector<std::string> names = ShortRowNames(report);
  const CompareRow* first = FirstDeparture(report);
  TextTable table({{"Layer", Align::kLeft, 24},
                   {"Kernel", Align::kLeft, 0, 2},
                   {"Own error", Align::kRight},
                   {"Inherited", Align::kRight},
                   {"Total error", Align::kRight},
                   {"Total SNR", Align::kRight, 0, 1},
                   {""}});
  for (const size_t position : TopPositions(errors, options.top)) {
    const CompareRow& row = report.rows[position];
    const Style style = row.departs ? Style::kRed : Style::kPlain;
    const char* mark = &row == first ? "◀ first to depart" : "◀ departs";
    table.AddRow({{names[position], style},
                  {row.kernel, Style::kDim},
                  {RelativeErrorText(row.own), style},
                  RelativeErrorText(row.inherited),
                  RelativeErrorText(row.cumulative),
                  SnrText(row.cumulative),
                  {row.departs ? mark : "", style}});
  }
  return table.Render(options.width, options.color) + "\n" +
         WrapText("", "Each error is the largest difference over the tensor's largest value.",
                  options.width);
}

std::string SnrTable(const CompareReport& report, const RenderOptions& options) {
  const std::vector<std::string> names = ShortRowNames(report);
  const std::vector<size_t> total_ranks = NoiseRanks(report, false);
  TextTable table({{"#", Align::kRight},
                   {"Layer", Align::kLeft, 24},
                   {"Kernel", Align::kLeft, 0, 2},
                   {"Own SNR", Align::kRight},
                   {"Inherited SNR", Align::kRight, 0, 1},
                   {"Cumulative SNR", Align::kRight},
                   {"Cumulative #", Align::kRight}});
  int rank = 0;
  for (const size_t position : NoisiestFirst(report, true)) {
    if (++rank > options.top && options.top > 0) break;
    const CompareRow& row = report.rows[position];
    const Style style = rank == 1 ? Style::kYellow : Style::kPlain;
    table.AddRow({std::to_string(rank),
                  {names[position], style},
                  {row.kernel, Style::kDim},
                  {SnrText(row.own), style},
                  SnrText(row.inherited),
                  SnrText(row.cumulative),
                  std::to_string(total_ranks[position])});
  }
  return table.Render(options.width, options.color) + "\n";
}

std::string CompareVerdict(const CompareReport& report) {
  if (std::string failure = FailureOf(report); !failure.empty()) return failure + ".";
  if (!report.ranks_by_snr) {
    return fmt::format("all {} agree within {:g}.", Plural(report.rows.size(), "tensor"),
                       ToleranceOf(report));
  }
  const CompareRow& worst = report.rows[NoisiestFirst(report, true).front()];
  return fmt::format("the noisiest layer is {} ({}). The cumulative SNR at the last layer is {}.",
                     worst.name, SnrText(JudgedError(worst)),
                     SnrText(report.rows.back().cumulative));
}

std::string CompareTable(const CompareReport& report, const RenderOptions& options) {
  std::string text = Styled(TerminalText(report.model), Style::kBold, options.color);
  text += fmt::format(" against {}, over {}\n\n", TerminalText(report.against),
                      Plural(report.runs, "run"));
  text += report.ranks_by_snr ? SnrTable(report, options) : ErrorsTable(report, options);
  for (const std::string& note : report.notes) text += WrapText("Note: ", note, options.width);
  for (const std::string& line : report.warnings)
    text += WrapText("Warning: ", line, options.width);
  if (report.first_nonfinite && !report.nonfinite_output) {
    text += WrapText("Warning: ", NonFiniteText(*report.first_nonfinite, report.runs) + ".",
                     options.width);
  }
  return text + WrapText("Result: ", CompareVerdict(report), options.width);
}

void WriteDeviation(std::string_view prefix, const MaybeDeviation& error, JsonWriter& json) {
  if (!error) return;
  json.Field(fmt::format("{}_max_error", prefix), error->max_error);
  json.Field(fmt::format("{}_relative_error", prefix), error->relative_error);
  json.Field(fmt::format("{}_snr_db", prefix), error->snr_db);
}

std::string CompareJson(const CompareReport& report) {
  JsonWriter json;
  BeginReport(CompareReport::kKind, json).Field("model", report.model);
  json.Field("against", report.against).Field("runs", report.runs);
  json.Field("passed", FailureOf(report).empty()).Field("tolerance", ToleranceOf(report));
  json.Field("ranks_by_snr", report.ranks_by_snr)
      .Field("nonfinite_output", report.nonfinite_output);
  const CompareRow* first = FirstDeparture(report);
  first != nullptr ? json.Field("first_departure", first->name)
                   : json.Key("first_departure").Null();
  json.Field("noisiest", report.rows[NoisiestFirst(report, true).front()].name);
  if (const std::optional<CompareReport::NonFinite>& found = report.first_nonfinite) {
    json.Key("first_nonfinite").BeginObject(JsonWriter::kOneLine).Field("name", found->layer);
    json.Field("tensor", found->tensor).Field("value", std::isnan(found->value) ? "nan" : "inf");
    json.Field("frame", found->frame).End();
  } else {
    json.Key("first_nonfinite").Null();
  }
  const std::vector<size_t> own_ranks = NoiseRanks(report, true);
  const std::vector<size_t> total_ranks = NoiseRanks(report, false);
  json.Key("rows").BeginArray();
  for (size_t i = 0; i < report.rows.size(); ++i) {
    const CompareRow& row = report.rows[i];
    json.BeginObject(JsonWriter::kOneLine).Field("name", row.name).Field("tensor", row.tensor);
    json.Field("kernel", row.kernel).Field("layers", row.layers).Field("departs", row.departs);
    WriteDeviation("own", row.own, json);
    WriteDeviation("inherited", row.inherited, json);
    WriteDeviation("cumulative", row.cumulative, json);
    json.Field("own_rank", own_ranks[i]).Field("cumulative_rank", total_ranks[i]).End();
  }
  return json.End().Field("notes", report.notes).Field("warnings", report.warnings).Finish();
}

std::string CompareCsv(const CompareReport& report) {
  std::string csv =
      "name,tensor,kernel,departs,own_relative_error,own_snr_db,inherited_relative_error,"
      "inherited_snr_db,cumulative_relative_error,cumulative_snr_db\n";
  for (const CompareRow& row : report.rows) {
    csv += fmt::format("{},{},{},{}", CsvText(row.name), CsvText(row.tensor), CsvText(row.kernel),
                       row.departs);
    for (const MaybeDeviation* error : {&row.own, &row.inherited, &row.cumulative}) {
      csv += *error ? fmt::format(",{},{}", (*error)->relative_error, (*error)->snr_db) : ",,";
    }
    csv += '\n';
  }
  return csv;
}

}  // namespace

std::string FailureOf(const CompareReport& report) {
  std::vector<std::string> reasons;
  if (const CompareRow* first = FirstDeparture(report)) {
    reasons.push_back(fmt::format(
        "{} is the first layer to depart from {}: its error is {}, over {:g}", first->name,
        report.against, RelativeErrorText(JudgedError(*first)), ToleranceOf(report)));
  }
  if (report.first_nonfinite && report.nonfinite_output) {
    const std::string& name = *report.nonfinite_output;
    reasons.push_back(fmt::format("{} is not finite, and {}",
                                  name.empty() ? "an output" : fmt::format("output '{}'", name),
                                  NonFiniteText(*report.first_nonfinite, report.runs)));
  }
  return Join(reasons, "; ");
}

std::string Render(const CompareReport& report, const RenderOptions& options) {
  if (options.format == Format::kTable) return CompareTable(report, options);
  if (options.format == Format::kJson) return CompareJson(report);
  if (options.format == Format::kCsv) return CompareCsv(report);
  ThrowNoSuchFormat("a comparison", options.format);
}

}  // namespace lamina
