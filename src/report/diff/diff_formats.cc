#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "measure/statistics.h"
#include "report/diff/diff.h"
#include "report/diff/diff_json.h"
#include "report/profile/formats.h"
#include "text/text_table.h"

namespace lamina {
namespace {

constexpr int kUsualDiffRows = 20;  // In each section of the table.

using GroupKind = DiffGroup::Kind;

Style VerdictStyle(DiffVerdict verdict) {
  constexpr std::array kStyles = {Style::kPlain, Style::kRed, Style::kGreen};
  return kStyles[static_cast<size_t>(verdict)];
}

std::string ChangeText(double before, double after) {
  if (before <= 0 || after <= 0) return "";
  if (after >= 10 * before) return fmt::format("{:.0f}x", after / before);
  return fmt::format("{:+.1f}%", 100 * (after / before - 1));
}

// The kernels of `side` that `other` lacks.
std::string OwnKernels(const DiffGroup::Side& side, const DiffGroup::Side& other) {
  std::vector<std::string> own = side.kernels;
  std::erase_if(own, [&other](const std::string& kernel) {
    return std::count(other.kernels.begin(), other.kernels.end(), kernel) > 0;
  });
  return Join(own, ", ");
}

std::string BytesChangeText(int64_t before, int64_t after) {
  if (before == after) return "";
  return (after > before ? "+" : "-") + FormatBytes(std::abs(after - before));
}

// What else differs, which usually explains the time.
std::string GroupRemark(const DiffGroup& group) {
  const std::string before = OwnKernels(group.before, group.after);
  const std::string after = OwnKernels(group.after, group.before);
  if (!before.empty() && !after.empty()) return before + " → " + after;
  if (!after.empty()) return "new: " + after;
  if (!before.empty()) return "gone: " + before;
  const double work = Fraction(group.after.flops, group.before.flops);
  if (work > 0 && std::abs(work - 1) > 0.01) return fmt::format("{:.2f}x the arithmetic", work);
  return "";
}

std::vector<Cell> DiffTimeCells(std::string label, double before, double after,
                                DiffVerdict verdict) {
  const Style style = VerdictStyle(verdict);
  return {std::move(label),
          before > 0 ? FormatDuration(before) : "-",
          after > 0 ? FormatDuration(after) : "-",
          {(after > before ? "+" : "") + FormatDuration(after - before), style},
          {ChangeText(before, after), style},
          {verdict == DiffVerdict::kSame ? "" : std::string(VerdictName(verdict)), style}};
}

// The groups of one section. Those that did not change, and those past `top`, share a line.
void AddDiffSection(const DiffReport& diff, const std::vector<std::string>& labels,
                    std::string_view title, std::initializer_list<GroupKind> kinds, int top,
                    TextTable& table) {
  std::vector<size_t> shown;
  int64_t others = 0;
  bool others_differ = false;
  std::array<double, 2> others_us{};
  std::array<double, 2> all_us{};
  for (size_t i = 0; i < diff.groups.size(); ++i) {
    const DiffGroup& group = diff.groups[i];
    if (std::find(kinds.begin(), kinds.end(), group.kind) == kinds.end()) continue;
    all_us = {all_us[0] + group.before.time_us, all_us[1] + group.after.time_us};
    const bool differs = group.verdict != DiffVerdict::kSame || !GroupRemark(group).empty() ||
                         group.kind == GroupKind::kFloatFallback;
    if (differs && std::ssize(shown) < (top > 0 ? top : kUsualDiffRows)) {
      shown.push_back(i);
      continue;
    }
    ++others;
    others_differ = others_differ || differs;
    others_us = {others_us[0] + group.before.time_us, others_us[1] + group.after.time_us};
  }
  if (shown.empty() && others == 0) return;

  const std::string indent = title.empty() ? "" : "  ";
  if (!title.empty()) {
    std::vector<Cell> cells =
        DiffTimeCells(std::string(title), all_us[0], all_us[1], DiffVerdict::kSame);
    cells[0].style = Style::kBold;
    table.AddRow(std::move(cells));
  }
  for (const size_t i : shown) {
    const DiffGroup& group = diff.groups[i];
    std::vector<Cell> cells =
        DiffTimeCells(indent + labels[i], group.before.time_us, group.after.time_us, group.verdict);
    const bool in_both = !group.before.rows.empty() && !group.after.rows.empty();
    cells.emplace_back(in_both ? BytesChangeText(group.before.live_bytes, group.after.live_bytes)
                               : "");
    cells.emplace_back(GroupRemark(group));
    table.AddRow(std::move(cells));
  }
  if (others > 0 && (title.empty() || !shown.empty())) {
    const std::string label = others_differ
                                  ? fmt::format("({})", Plural(others, "other"))
                                  : fmt::format("({} within noise)", Plural(others, "row"));
    table.AddRow(DiffTimeCells(indent + label, others_us[0], others_us[1], DiffVerdict::kSame));
  }
  table.AddRule();
}

std::string DiffTimeFact(const DiffReport& diff) {
  std::string text = diff.verdict == DiffVerdict::kSame
                         ? "no change that can be told from noise"
                         : fmt::format("{} {}", FormatPercent(std::abs(diff.change)),
                                       diff.change > 0 ? "more" : "less");
  text += fmt::format(" (noise {}", FormatPercent(diff.noise));
  if (std::abs(diff.machine_drift) >= 0.005) {
    text += fmt::format("; the machine itself ran {} {}, which is allowed for",
                        FormatPercent(std::abs(diff.machine_drift)),
                        diff.machine_drift > 0 ? "slower" : "faster");
  }
  return text + ")";
}

std::string DiffMemoryFact(const DiffReport& diff) {
  const auto describe = [](std::string_view what, int64_t before, int64_t after) {
    if (before == after) return fmt::format("{} still {}", what, FormatBytes(before));
    const std::string change = ChangeText(static_cast<double>(before), static_cast<double>(after));
    return fmt::format("{} {} → {}{}", what, FormatBytes(before), FormatBytes(after),
                       change.empty() ? "" : " (" + change + ")");
  };
  return Join({describe("peak", diff.before.peak_bytes, diff.after.peak_bytes),
               describe("arena", diff.before.arena_bytes, diff.after.arena_bytes),
               describe("weights", diff.before.constant_bytes, diff.after.constant_bytes)},
              ", ");
}

std::string DiffTable(const DiffReport& diff, const RenderOptions& options) {
  std::vector<std::string> labels;
  labels.reserve(diff.groups.size());
  for (const DiffGroup& group : diff.groups) labels.push_back(group.name);
  labels = ShortenNames(labels);
  TextTable table({{"Layer", Align::kLeft, 30},
                   {"Before", Align::kRight},
                   {"After", Align::kRight},
                   {"Change", Align::kRight},
                   {"", Align::kRight},
                   {"", Align::kLeft},
                   {"Live", Align::kRight, 0, 1},
                   {"What changed", Align::kLeft, 32, 2}});
  AddDiffSection(diff, labels, "", {GroupKind::kMatched, GroupKind::kAdded, GroupKind::kRemoved},
                 options.top, table);
  AddDiffSection(diff, labels, "Float fallbacks", {GroupKind::kFloatFallback}, options.top, table);
  AddDiffSection(diff, labels, "Conversions", {GroupKind::kConversion}, options.top, table);
  std::vector<Cell> total =
      DiffTimeCells("Total", diff.before.time_us, diff.after.time_us, diff.verdict);
  total[0].style = Style::kBold;
  table.AddRow(std::move(total));

  std::string text = WrapText("",
                              fmt::format("{} → {}: times are those of undisturbed runs",
                                          diff.before.model, diff.after.model),
                              options.width);
  text += '\n' + table.Render(options.width, options.color) + '\n';
  text += TableFact("Time", DiffTimeFact(diff), options);
  text += TableFact("Memory", DiffMemoryFact(diff), options);
  for (const std::string& warning : diff.warnings) {
    text += TableFact("Warning", warning, options, Style::kYellow);
  }
  for (const std::string& failure : diff.failures) {
    text += TableFact("Failed", failure, options, Style::kRed);
  }
  if (diff.fail_above && diff.failures.empty()) {
    text += TableFact("Passed",
                      fmt::format("neither time nor peak memory clearly grew by over {:.3g}%",
                                  100 * *diff.fail_above),
                      options, Style::kGreen);
  }
  return text;
}

std::string DiffCsv(const DiffReport& diff) {
  std::string text = "name,kind,verdict";
  for (const char* side : {"before", "after"}) {
    text +=
        fmt::format(",{0}_kernels,{0}_time_us,{0}_flops,{0}_live_bytes,{0}_constant_bytes", side);
  }
  for (const DiffGroup& group : diff.groups) {
    text += fmt::format("\n{},{},{}", CsvText(group.name), GroupKindName(group.kind),
                        VerdictName(group.verdict));
    for (const DiffGroup::Side* side : {&group.before, &group.after}) {
      text += fmt::format(",{},{},{},{},{}", CsvText(Join(side->kernels, " | ")), side->time_us,
                          side->flops, side->live_bytes, side->constant_bytes);
    }
  }
  return text + '\n';
}

}  // namespace

std::string Render(const DiffReport& diff, const RenderOptions& options) {
  if (options.format == Format::kTable) return DiffTable(diff, options);
  if (options.format == Format::kJson) return DiffJson(diff);
  if (options.format == Format::kCsv) return DiffCsv(diff);
  ThrowNoSuchFormat("a diff", options.format);
}

}  // namespace lamina
