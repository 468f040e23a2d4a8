// A page that needs no script: the plots are SVG, made here.

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/function_ref.h"
#include "report/fit/fit_report.h"
#include "text/text.h"

namespace lamina {
namespace {

constexpr char kSharedStyle[] =
#include "report/page_style.inc"
    ;

constexpr std::string_view kFitStyle = R"(
.fit td, .fit th { position: static; padding: 3px 12px 3px 0; text-align: left; cursor: auto; }
.fit .number { text-align: right; white-space: nowrap; }
.scrolls { overflow-x: auto; }
.rule { stroke: var(--line); }
.limit { stroke: var(--peak); stroke-dasharray: 4 3; }
circle { fill: var(--accent); }
circle.result { fill: none; stroke: var(--peak); stroke-width: 2; }
)";

std::string TableSection(std::string_view heading, const FitTable& table) {
  const auto is_shown = [&table](size_t column) {
    return std::any_of(table.rows.begin(), table.rows.end(),
                       [column](const auto& row) { return !row[column].empty(); });
  };
  const auto line = [&](std::string_view tag, const std::vector<std::string>& cells) {
    std::string html = "<tr>";
    for (size_t column = 0; column < cells.size(); ++column) {
      if (!is_shown(column)) continue;
      html += fmt::format("<{0}{1}>{2}</{0}>", tag,
                          table.holds_numbers[column] ? R"( class="number")" : "",
                          HtmlText(cells[column]));
    }
    return html + "</tr>\n";
  };
  std::string html = fmt::format(R"(<section class="scrolls"><h2>{}</h2><table class="fit">{})",
                                 heading, line("th", table.titles));
  for (const std::vector<std::string>& row : table.rows) html += line("td", row);
  return html + "</table></section>\n";
}

struct PlotAxis {
  std::string_view title;
  double (*value)(const FitReport::Point& point);
  std::string (*format)(double value);
  std::optional<double> limit;
  double most = 0;
};

class FrontierPlot {
 public:
  FrontierPlot(const FitReport& report, PlotAxis across, PlotAxis up)
      : report_(report), across_(Scaled(across)), up_(Scaled(up)) {}

  std::string Section() const {
    std::string svg = Grid();
    if (across_.limit) svg += Line("limit", X(*across_.limit), kTop, X(*across_.limit), kBottom);
    if (up_.limit) svg += Line("limit", kLeft, Y(*up_.limit), kRight, Y(*up_.limit));
    int number = 0;
    for (const FitReport::Point& point : report_.frontier) {
      svg += Dot(point, "", 4);
      svg += fmt::format(R"(<text x="{:.1f}" y="{:.1f}">{}</text>)", X(across_.value(point)) + 8,
                         Y(up_.value(point)) - 6, ++number);
    }
    svg += Dot(report_.after, "result", 7);
    return fmt::format(R"(<section><h2>{0} against {1}</h2><svg viewBox="0 0 560 300" role="img" )"
                       R"(aria-label="{0} against {1}">{2}</svg></section>)",
                       up_.title, LowerCaseAscii(across_.title), svg);
  }

 private:
  static constexpr double kLeft = 64;
  static constexpr double kRight = 525;
  static constexpr double kTop = 16;
  static constexpr double kBottom = 272;
  static constexpr int kDivisions = 4;

  PlotAxis Scaled(PlotAxis axis) const {
    axis.most = axis.value(report_.after);
    for (const FitReport::Point& point : report_.frontier) {
      axis.most = std::max(axis.most, axis.value(point));
    }
    // A far limit would crowd the points into a corner.
    if (axis.limit > 3 * axis.most) axis.limit.reset();
    axis.most = std::max({1.08 * axis.most, 1.08 * axis.limit.value_or(0), 1e-4});
    return axis;
  }

  double X(double value) const { return kLeft + (kRight - kLeft) * value / across_.most; }
  double Y(double value) const { return kBottom - (kBottom - kTop) * value / up_.most; }

  static std::string Line(std::string_view style, double x1, double y1, double x2, double y2) {
    return fmt::format(R"(<line class="{}" x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)",
                       style, x1, y1, x2, y2);
  }

  std::string Grid() const {
    std::string svg;
    for (int division = 0; division <= kDivisions; ++division) {
      const double across = across_.most * division / kDivisions;
      const double up = up_.most * division / kDivisions;
      svg += Line("rule", X(across), kTop, X(across), kBottom);
      svg += Line("rule", kLeft, Y(up), kRight, Y(up));
      svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", X(across),
                         kBottom + 18, across_.format(across));
      svg += fmt::format(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", kLeft - 6,
                         Y(up) + 4, up_.format(up));
    }
    return svg;
  }

  std::string Dot(const FitReport::Point& point, std::string_view style, int radius) const {
    return fmt::format(
        R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}</title></circle>)", style,
        X(across_.value(point)), Y(up_.value(point)), radius, HtmlText(point.label));
  }

  const FitReport& report_;
  PlotAxis across_;
  PlotAxis up_;
};

std::string FrontierPlots(const FitReport& report) {
  using Point = FitReport::Point;
  const PlotAxis latency{"Latency", [](const Point& point) { return point.latency_us; },
                         [](double time) { return FormatDuration(time); }, report.max_latency_us};
  const PlotAxis memory{
      "Total memory", [](const Point& point) { return static_cast<double>(point.total_bytes); },
      [](double bytes) { return FormatBytes(std::llround(bytes)); }, report.total_memory_bytes};
  const PlotAxis error{"Error", [](const Point& point) { return point.error.value_or(0); },
                       [](double part) { return fmt::format("{:.2g}%", 100 * part); },
                       report.max_error};
  if (!report.after.error) return FrontierPlot(report, latency, memory).Section();
  return FrontierPlot(report, latency, error).Section() +
         FrontierPlot(report, memory, error).Section();
}

std::string Paragraph(std::string_view style, std::string_view text) {
  return fmt::format("<p class=\"{}\">{}</p>\n", style, HtmlText(text));
}

}  // namespace

std::string FitPage(const FitReport& report) {
  const std::string title = HtmlText(report.model) + (report.fits ? " fits" : " does not fit");
  std::string body = fmt::format("<h1>{}</h1>\n", title) + Paragraph("quiet", FitHeadline(report));
  for (const FitReport::Obstacle& obstacle : report.obstacles) {
    body += Paragraph("peak", "In the way: " + obstacle.text);
  }
  body += TableSection("Before and after", FitSummaryTable(report));
  body += Paragraph("", FitProof(report));
  for (const std::string& note : report.notes) body += Paragraph("quiet", "Note: " + note);
  for (const std::string& text : report.warnings) body += Paragraph("warning", "Warning: " + text);

  FitTable frontier = FitFrontierTable(report);
  for (size_t row = 0; row < frontier.rows.size(); ++row) {
    frontier.rows[row][0].insert(0, fmt::format("{}. ", row + 1));
  }
  frontier.titles[0] = "Program";
  body += "<div class=\"pair\">" + FrontierPlots(report) + "</div>\n";
  body +=
      Paragraph("quiet",
                "The ring is the result, on the held-out samples. Dots are the frontier, on the "
                "calibration samples. Dashed lines are limits.");
  body += TableSection("Frontier", frontier) + TableSection("Layers", FitLayerTable(report));
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{}</title>
<style>{}{}</style>
</head>
<body><main>
{}</main></body>
</html>
)",
                     title, kSharedStyle, kFitStyle, body);
}

}  // namespace lamina
