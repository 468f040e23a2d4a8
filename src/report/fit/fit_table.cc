#include <algorithm>

#include "base/format.h"
#include "report/fit/fit_report.h"
#include "text/text_table.h"

namespace lamina {
namespace {

template <typename Number, typename Format>
std::string TextIfAny(const std::optional<Number>& number, const Format& format) {
  return number ? format(*number) : "";
}

std::string ErrorText(double error) {
  return error > 0 && error < 1e-5 ? "<0.001%" : fmt::format("{:.3g}%", 100 * error);
}

std::string DivergenceText(double nats) { return fmt::format("{:.3g}", nats); }

std::vector<std::string> PointCells(std::string label, const FitReport::Point& point) {
  return {std::move(label),
          FormatDuration(point.latency_us),
          FormatBytes(point.total_bytes),
          TextIfAny(point.agreement, FormatPercent),
          TextIfAny(point.error, ErrorText),
          TextIfAny(point.kl_divergence, DivergenceText)};
}

FitTable TableOfPoints(std::string title) {
  return {{std::move(title), "Latency", "Total memory", "Agreement", "Error", "KL"},
          {},
          {false, true, true, true, true, true}};
}

std::string TerminalTable(const FitTable& table, const RenderOptions& options) {
  constexpr int kLeastTextWidth = 18;
  std::vector<Column> columns;
  for (size_t index = 0; index < table.titles.size(); ++index) {
    const std::string& title = table.titles[index];
    columns.push_back({.title = title,
                       .align = table.holds_numbers[index] ? Align::kRight : Align::kLeft,
                       .min_width = index == 0 ? kLeastTextWidth : (title == "Reason" ? 54 : 0),
                       .drop_order = title == "Size" ? 1 : (title == "Time" ? 2 : 0)});
  }
  TextTable text(std::move(columns));
  for (const std::vector<std::string>& row : table.rows) text.AddRow({row.begin(), row.end()});
  return text.Render(options.width, options.color);
}

// With `top`, only that many of the slowest layers.
FitReport WithTopLayers(FitReport report, int top) {
  if (top == 0 || top >= std::ssize(report.layers)) return report;
  std::stable_sort(report.layers.begin(), report.layers.end(),
                   [](const auto& a, const auto& b) { return a.time_us > b.time_us; });
  report.layers.resize(top);
  return report;
}

std::string FitText(const FitReport& report, const RenderOptions& options) {
  std::string text = WrapText("", FitHeadline(report), options.width) + "\n";
  if (!report.layers.empty()) {
    text += TerminalTable(FitLayerTable(WithTopLayers(report, options.top)), options) + "\n";
  }
  if (report.frontier.size() > 2) text += TerminalTable(FitFrontierTable(report), options) + "\n";
  text += TerminalTable(FitSummaryTable(report), options) + "\n";
  if (report.held_out_samples > 0) text += WrapText("", FitProof(report), options.width);
  for (const std::string& note : report.notes) text += WrapText("Note: ", note, options.width);
  for (const std::string& warning : report.warnings) {
    text += WrapText("Warning: ", warning, options.width);
  }
  for (const FitReport::Obstacle& obstacle : report.obstacles) {
    text += WrapText("In the way: ", obstacle.text, options.width);
  }
  return text +
         Styled(report.fits ? "It fits." : "Nothing fits.",
                report.fits ? Style::kGreen : Style::kRed, options.color) +
         "\n";
}

std::string FitCsv(const FitReport& report) {
  std::string csv = "name,op,weight_dtype,compute_dtype,kernel,reason,time_us,constant_bytes\n";
  for (const FitReport::Layer& layer : report.layers) {
    for (const std::string* text : {&layer.name, &layer.op, &layer.weight_dtype,
                                    &layer.compute_dtype, &layer.kernel, &layer.reason}) {
      csv += CsvText(*text) + ",";
    }
    csv += fmt::format("{:.3f},{}\n", layer.time_us, layer.constant_bytes);
  }
  return csv;
}

}  // namespace

std::string FitHeadline(const FitReport& report) {
  return fmt::format("{} on {} of {}", report.model, Plural(report.threads, "thread"),
                     report.machine);
}

std::string FitProof(const FitReport& report) {
  if (report.held_out_samples == 0) return "";
  std::vector<std::string> bounds;
  if (report.agreement_bound) {
    bounds.push_back("agreement is at least " + FormatPercent(*report.agreement_bound));
  }
  if (report.error_bound) bounds.push_back("error at most " + ErrorText(*report.error_bound));
  const std::string checked = "Checked on " + Plural(report.held_out_samples, "held-out sample");
  if (bounds.empty()) return checked + ".";
  return fmt::format("{}. With 95% confidence, {}.", checked, Join(bounds, " and "));
}

FitTable FitSummaryTable(const FitReport& report) {
  FitTable table = TableOfPoints("");
  table.rows = {
      PointCells("Before", report.before),
      PointCells(report.fits ? "After" : "Nearest", report.after),
      {"Limit", TextIfAny(report.max_latency_us, FormatDuration),
       TextIfAny(report.total_memory_bytes, FormatBytes),
       TextIfAny(report.min_agreement, FormatPercent), TextIfAny(report.max_error, ErrorText), ""}};
  return table;
}

FitTable FitFrontierTable(const FitReport& report) {
  FitTable table = TableOfPoints("Frontier");
  for (const FitReport::Point& point : report.frontier) {
    table.rows.push_back(PointCells(point.label, point));
  }
  return table;
}

FitTable FitLayerTable(const FitReport& report) {
  FitTable table{{"Layer", "Weights", "Compute", "Kernel", "Time", "Size", "Reason"},
                 {},
                 {false, false, false, false, true, true, false}};
  std::vector<std::string> names;
  names.reserve(report.layers.size());
  for (const FitReport::Layer& layer : report.layers) names.push_back(layer.name);
  names = ShortenNames(names);
  for (const FitReport::Layer& layer : report.layers) {
    table.rows.push_back({names[table.rows.size()], layer.weight_dtype, layer.compute_dtype,
                          layer.kernel, FormatDuration(layer.time_us),
                          FormatBytes(layer.constant_bytes), layer.reason});
  }
  return table;
}

std::string FailureOf(const FitReport& report) {
  if (report.fits) return "";
  std::vector<std::string> texts;
  texts.reserve(report.obstacles.size());
  for (const FitReport::Obstacle& obstacle : report.obstacles) texts.push_back(obstacle.text);
  return texts.empty() ? "nothing fits" : "nothing fits: " + Join(texts, "; and ");
}

std::string Render(const FitReport& report, const RenderOptions& options) {
  switch (options.format) {
    case Format::kTable:
      return FitText(report, options);
    case Format::kJson:
      return FitJson(report);
    case Format::kCsv:
      return FitCsv(report);
    case Format::kHtml:
      return FitPage(report);
    default:
      ThrowNoSuchFormat("a fit", options.format, "table, json, csv or html");
  }
}

}  // namespace lamina
