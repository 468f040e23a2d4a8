#include <algorithm>
#include <cmath>
#include <map>

#include "base/format.h"
#include "measure/statistics.h"
#include "program/plan/total_memory.h"
#include "report/profile/columns.h"
#include "report/profile/decoding_formats.h"
#include "report/profile/fields.h"
#include "report/profile/findings.h"
#include "report/profile/formats.h"
#include "report/profile/grouping.h"
#include "report/profile/phases.h"
#include "text/text_table.h"

namespace lamina {
namespace {

constexpr std::string_view kPeakMark = "◀";
constexpr int kBarColumns = 6;
constexpr double kHotShare = 0.10;
constexpr double kCostlyCause = 0.02;
constexpr size_t kMostCauses = 10;
constexpr size_t kLongTableRows = 30;  // Past a screenful, the slowest rows are also named below.

std::string ShareBar(double fraction) {
  constexpr std::array<std::string_view, 9> kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
  std::string bar;
  int eighths =
      fraction > 0 ? static_cast<int>(std::lround(std::min(fraction, 1.0) * 8 * kBarColumns)) : 0;
  for (; eighths > 0; eighths -= 8) bar += kEighths[std::min(eighths, 8)];
  return bar;
}

std::string IntervalText(const Summary& time) {
  if (time.ci95_us <= 0 || time.mean_us <= 0) return "";
  return fmt::format("{:.0f}%", std::ceil(100 * time.ci95_us / time.mean_us));
}

std::string OutputText(const ProfileRow& row) {
  if (row.output_dtype.empty()) return "";
  std::vector<std::string> dims;
  for (const int64_t dim : row.output_shape) dims.push_back(std::to_string(dim));
  return dims.empty() ? "scalar" : Join(dims, "x");
}

std::string RooflineText(const ProfileRow& row) {
  const std::optional<double> fraction = RooflineFraction(row);
  return fraction ? fmt::format("{:.0f}%{}", 100 * *fraction, RooflineBound(row).front()) : "";
}

Cell BytesCell(int64_t bytes) {
  return bytes > 0 ? Cell(FormatBytes(bytes)) : Cell("-", Style::kDim);
}

Cell PlainCell(std::string_view /*name*/, const std::string& text) { return text; }

Cell PlainCell(std::string_view name, double number) {
  if (name.ends_with("_us")) return FormatDuration(number);
  if (name.ends_with("_bytes")) return BytesCell(std::llround(number));
  return name.ends_with("_percent") ? FormatPercent(number / 100) : FormatCount(number);
}

Cell PlainCell(std::string_view name, int64_t number) {
  return name.ends_with("_bytes") ? BytesCell(number)
                                  : PlainCell(name, static_cast<double>(number));
}

Cell PlainCell(std::string_view name, const std::optional<double>& number) {
  return number ? PlainCell(name, *number) : Cell();
}

template <typename Item>
Cell PlainCell(std::string_view name, const std::vector<Item>& items) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Item& item : items) texts.push_back(PlainCell(name, item).text);
  return Join(texts, " ");
}

class ProfileTableWriter {
 public:
  ProfileTableWriter(const ProfileReport& report, const RenderOptions& options)
      : report_(report), options_(options), rows_(SelectRows(report, options)) {
    overhead_us_ = OverheadUs(report, rows_);
    std::erase_if(rows_, [](const ProfileRow& row) { return row.calls <= 0; });
    const std::vector<std::string> short_names = ShortKernelNames(report.kernels);
    for (size_t i = 0; i < short_names.size(); ++i) {
      const size_t layers = report.kernels[i].layers.size();
      kernel_labels_[report.kernels[i].name] =
          layers > 1 ? fmt::format("{} +{}", short_names[i], layers - 1) : short_names[i];
    }
    for (const ProfileRow& row : rows_) {
      if (IsRest(labels_.size())) {
        labels_.push_back(row.name);
      } else {
        labels_.push_back(options.by == GroupBy::kKernel ? kernel_labels_[row.name] : row.name);
        slowest_us_ = std::max(slowest_us_, row.time_us);
      }
      rows_us_ += row.time_us;
    }
    whole_us_ = report.isolated ? rows_us_ : report.total.mean_us;
    for (const ProfileRow& row : report.kernels) {
      repeats_ = repeats_ || (row.calls != 0 && row.calls != 1);
      on_device_ = on_device_ || row.device == DeviceName(DeviceKind::kOpenCl);
    }
  }

  std::string Write() const {
    if (!report_.phases.empty()) return WritePhases();
    const std::string method =
        fmt::format("{}, {}", report_.executor == "vm" ? "VM" : "graph executor",
                    report_.isolated ? "each kernel alone in " + Plural(report_.runs, "run")
                                     : "mean of " + Plural(report_.runs, "run"));
    const std::string text = TableHeading(report_.setting, method, options_) + Tables();
    return text + SlowestFact() + TimeFact() + DeviceFact() + CauseFacts() + MemoryFact() +
           RooflineFact() + TableRemarks(report_.setting, report_.total, report_.runs, options_) +
           Findings();
  }

 private:
  std::string Tables() const {
    const bool counts = report_.has_counters && options_.by != GroupBy::kInstruction;
    return MainTable() + '\n' + (counts ? CounterTable() + '\n' : "");
  }

  std::string WritePhases() const {
    std::string text = TableHeading(
        report_.setting, report_.isolated ? "decoder, each kernel alone" : "decoder", options_);
    for (const ProfileReport::Phase& phase : report_.phases) {
      const ProfileReport part = PhaseOf(report_, phase);
      const std::string title = phase.name == kPrefillPhase ? "The whole prompt" : "One token";
      text += fmt::format("{}, mean of {}\n", Styled(title, Style::kBold, options_.color),
                          Plural(phase.runs, "run"));
      text += ProfileTableWriter(part, options_).Tables();
    }
    if (report_.context_use) text += ContextTable(*report_.context_use, options_);
    if (report_.decoding) text += DecodingFacts(*report_.decoding, options_);
    return text + BandwidthFact(report_, options_) + MemoryFact() + RooflineFact() +
           TableRemarks(report_.setting, report_.total, report_.runs, options_);
  }

  // The columns that are drawn here, in their order. WithTitled adds the plain ones.
  enum ColumnId : uint8_t {
    kName,
    kCalls,
    kTime,
    kInterval,
    kMedian,
    kP90,
    kShare,
    kBar,
    kOutput,
    kKernel,
    kDevice,
    kRate,
    kRoofline,
    kBandwidth,
    kLive,
    kPeak,
    kColumnCount
  };

  // Whether a row is the one that sums up those past `top`.
  bool IsRest(size_t index) const {
    return options_.top > 0 && index == static_cast<size_t>(options_.top);
  }

  Column NameColumn() const {
    constexpr std::array kTitles = {"Layer",    "Operator",    "Module",
                                    "Function", "Instruction", "Role"};
    return {kTitles.at(static_cast<size_t>(options_.by)), Align::kLeft,
            std::clamp(options_.width / 4 + 4, 12, 60)};
  }

  // `drawn` has a title or a cell for each ColumnId. Adds what `make` gives for each titled column.
  template <typename Item>
  std::vector<Item> WithTitled(std::vector<Item> drawn, const auto& make) const {
    int64_t times = 0;
    int64_t all = 0;
    for (const ProfileColumn& column : titled_) {
      const int64_t place = column.is_time() ? kShare + times++ : kLive + all;
      drawn.insert(drawn.begin() + place, make(column));
      ++all;
    }
    return drawn;
  }

  std::vector<Column> Columns() const {
    return WithTitled(DrawnColumns(), [](const ProfileColumn& column) {
      const bool is_text = std::holds_alternative<std::string ProfileRow::*>(column.field);
      return Column{std::string(column.title), is_text ? Align::kLeft : Align::kRight, 0,
                    column.drop_order};
    });
  }

  // `row` is null for the lines below the rows.
  std::vector<Cell> AllCells(std::vector<Cell> drawn, const ProfileRow* row = nullptr) const {
    return WithTitled(std::move(drawn), [&](const ProfileColumn& column) {
      // Instructions have only times.
      if (row == nullptr || (options_.by == GroupBy::kInstruction && !column.is_time()))
        return Cell();
      return std::visit([&](auto field) { return PlainCell(column.name, row->*field); },
                        column.field);
    });
  }

  std::vector<Column> DrawnColumns() const {
    constexpr Align kLeft = Align::kLeft;
    constexpr Align kRight = Align::kRight;
    return {NameColumn(),
            {"Calls", kRight},
            {options_.by == GroupBy::kFunction ? "Self" : "Time", kRight},
            {"±", kRight, 0, 5},
            {"Median", kRight, 0, 3},
            {"p90", kRight, 0, 4},
            {"Share", kRight},
            {"", kLeft, 0, 6},
            {"Output", kLeft, 14, 10},
            {"Kernel", kLeft, 18, 11},
            {"Device", kLeft, 0, 8},
            {"GFLOP/s", kRight, 0, 2},
            {"Roof", kRight, 0, 7},
            {"Bandwidth", kRight, 0, 12},
            {"Live", kRight},
            {"", kLeft}};
  }

  std::vector<Cell> TimeCells(std::string label, double time_us,
                              const std::optional<Summary>& time) const {
    std::vector<Cell> cells(kColumnCount);
    cells[kName] = std::move(label);
    cells[kTime] = FormatDuration(time_us);
    cells[kShare] = FormatPercent(Fraction(time_us, whole_us_));
    if (!time) return cells;
    cells[kInterval] = {IntervalText(*time), Style::kDim};
    cells[kMedian] = FormatDuration(time->median_us);
    cells[kP90] = FormatDuration(time->p90_us);
    return cells;
  }

  std::vector<Cell> RowCells(const ProfileRow& row, const std::string& label, bool is_peak) const {
    std::vector<Cell> cells = TimeCells(label, row.time_us, row.time);
    if (Fraction(row.time_us, whole_us_) >= kHotShare) {
      cells[kName].style = cells[kTime].style = cells[kShare].style = Style::kBold;
    }
    if (repeats_ || options_.by != GroupBy::kKernel) cells[kCalls] = FormatCount(row.calls);
    cells[kBar] = {ShareBar(Fraction(row.time_us, slowest_us_)), Style::kCyan};
    if (options_.by == GroupBy::kInstruction) return cells;

    if (options_.by == GroupBy::kKernel) {
      cells[kOutput] = OutputText(row);
      cells[kKernel] = {row.kernel, row.kernel == "reference" ? Style::kYellow : Style::kPlain};
    }
    if (options_.by == GroupBy::kBlock) cells[kKernel] = row.kernel;
    if (on_device_) cells[kDevice] = row.device;
    if (row.flops > 0) cells[kRate] = fmt::format("{:.1f}", Fraction(row.flops, row.time_us) / 1e3);
    cells[kRoofline] = RooflineText(row);
    if (const std::optional<double> fraction = BandwidthFraction(row)) {
      cells[kBandwidth] = fmt::format("{:.0f}%", 100 * *fraction);
    }
    cells[kLive] = BytesCell(row.live_bytes);
    if (is_peak) {
      cells[kLive].style = Style::kRed;
      cells[kPeak] = {std::string(kPeakMark), Style::kRed};
    }
    return cells;
  }

  std::string MainTable() const {
    TextTable table(Columns());
    const ProfileRow* peak = PeakRow(rows_);
    for (size_t i = 0; i < rows_.size(); ++i) {
      std::vector<Cell> cells = RowCells(rows_[i], labels_[i], &rows_[i] == peak);
      if (IsRest(i)) cells[kBar] = {};
      table.AddRow(AllCells(std::move(cells), &rows_[i]));
    }
    table.AddRule();
    table.AddRow(AllCells(report_.isolated ? TimeCells("Sum of rows", rows_us_, std::nullopt)
                                           : TimeCells("Overhead", overhead_us_, std::nullopt)));
    std::vector<Cell> total = TimeCells(report_.isolated ? "Total, in place" : "Total",
                                        report_.total.mean_us, report_.total);
    total[kName].style = total[kTime].style = Style::kBold;
    table.AddRow(AllCells(std::move(total)));
    return table.Render(options_.width, options_.color);
  }

  std::string CounterTable() const {
    std::vector<Column> columns = {NameColumn()};
    for (const char* title :
         {"Cycles", "Instructions", "Cache misses", "Page faults", "Context switches"}) {
      columns.push_back({title, Align::kRight});
    }
    TextTable table(std::move(columns));
    for (size_t row = 0; row < rows_.size(); ++row) {
      std::vector<Cell> cells = {labels_[row]};
      for (const char* counter : kCounterNames) {
        const std::optional<double> count = CountOf(rows_[row], counter);
        cells.push_back(count ? Cell(FormatCount(*count)) : Cell("unavailable", Style::kDim));
      }
      table.AddRow(std::move(cells));
    }
    return table.Render(options_.width, options_.color);
  }

  std::string SlowestFact() const {
    if (rows_.size() <= kLongTableRows || options_.top != 0) return "";
    std::vector<size_t> order(rows_.size());
    for (size_t i = 0; i < order.size(); ++i) order[i] = i;
    std::stable_sort(order.begin(), order.end(),
                     [this](size_t a, size_t b) { return rows_[a].time_us > rows_[b].time_us; });
    std::vector<std::string> parts;
    for (const size_t i : std::span(order).first(3)) {
      parts.push_back(
          fmt::format("{} ({})", labels_[i], FormatPercent(Fraction(rows_[i].time_us, whole_us_))));
    }
    return TableFact("Slowest", Join(parts, ", "), options_);
  }

  std::string TimeFact() const {
    std::string text = fmt::format("median {}, p90 {}", FormatDuration(report_.total.median_us),
                                   FormatDuration(report_.total.p90_us));
    if (!report_.isolated && report_.unprofiled.mean_us > 0) {
      text += fmt::format("; unprofiled median {}; the probe costs {:.0f} ns a call",
                          FormatDuration(report_.unprofiled.median_us), report_.probe_ns_per_call);
    }
    return TableFact("Time", text, options_);
  }

  std::string DeviceFact() const {
    if (!on_device_ || report_.isolated || report_.timeline.empty()) return "";
    using Kind = ProfileReport::Span::Kind;
    std::vector<Kind> kinds(report_.kernels.size(), Kind::kDeviceKernel);
    for (const ProfileReport::Span& span : report_.timeline) {
      if (span.kind > Kind::kDeviceKernel) kinds[span.row] = span.kind;
    }
    std::array<double, kSpanKindNames.size()> sums{};
    double queueing_us = 0;
    double longest_wait_us = 0;
    for (size_t i = 0; i < kinds.size(); ++i) {
      const ProfileRow& row = report_.kernels[i];
      if (!row.device_time_us) continue;
      sums[static_cast<size_t>(kinds[i])] += *row.device_time_us;
      queueing_us += std::max(row.time_us - *row.device_time_us, 0.0);
      longest_wait_us = std::max(longest_wait_us, Fraction(row.queued_us.value_or(0), row.calls));
    }
    const auto sum = [&sums](Kind kind) { return FormatDuration(sums[static_cast<size_t>(kind)]); };
    const std::string name = Join(report_.setting.machine.devices, ", ");
    return TableFact(
        "Device",
        fmt::format("{}{}upload {}, execution {}, download {}; queueing while it stood idle {}, "
                    "longest wait in the queue {}; program build {}, once",
                    name, name.empty() ? "" : ": ", sum(Kind::kUpload), sum(Kind::kDeviceKernel),
                    sum(Kind::kDownload), FormatDuration(queueing_us),
                    FormatDuration(longest_wait_us), FormatDuration(report_.device_build_us)),
        options_);
  }

  // Why rows exist that the user did not write, or did not run where the user asked.
  std::string CauseFacts() const {
    std::vector<size_t> caused;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const bool matters = on_device_ || Fraction(rows_[i].time_us, whole_us_) >= kCostlyCause;
      if (matters && !rows_[i].cause.empty()) caused.push_back(i);
    }
    std::stable_sort(caused.begin(), caused.end(),
                     [this](size_t a, size_t b) { return rows_[a].time_us > rows_[b].time_us; });
    const size_t shown = std::min(caused.size(), kMostCauses);
    std::string text;
    for (const size_t i : std::span(caused).first(shown)) {
      text += TableFact(text.empty() ? "Causes" : "", labels_[i] + ": " + rows_[i].cause, options_);
    }
    if (shown == caused.size()) return text;
    return text +
           TableFact("", fmt::format("and {} more, which JSON and CSV list", caused.size() - shown),
                     options_);
  }

  std::string MemoryFact() const {
    std::string text = fmt::format(
        "{} in all: {}; peak {}", FormatBytes(report_.total_bytes()),
        DescribeParts(report_,
                      report_.executor == "vm" && report_.buffers.empty() ? "pool" : "arena"),
        FormatBytes(report_.peak_bytes));
    if (const ProfileRow* peak = PeakRow(report_.kernels)) {
      text += fmt::format(" {} at {}", kPeakMark, kernel_labels_.at(peak->name));
    }
    return TableFact("Memory", text, options_);
  }

  std::string RooflineFact() const {
    const ProfileReport::Ceilings& ceilings = report_.ceilings;
    const bool shown = std::any_of(rows_.begin(), rows_.end(),
                                   [](const ProfileRow& row) { return row.floor_us > 0; });
    if (!shown || ceilings.bandwidth.empty()) return "";
    const bool int8 =
        std::any_of(report_.kernels.begin(), report_.kernels.end(),
                    [](const auto& row) { return row.compute_dtype.ends_with("int8"); });
    std::string compute = fmt::format("{:.0f} GFLOP/s", ceilings.float_ops_per_us / 1e3);
    if (int8) compute += fmt::format(", int8 {:.0f} GOP/s", ceilings.int8_ops_per_us / 1e3);
    std::string memory = fmt::format("{:.0f} GB/s", ceilings.bandwidth.front().bytes_per_us / 1e3);
    if (ceilings.bandwidth.size() > 1) {
      memory =
          fmt::format("{:.0f} to {} by size", ceilings.bandwidth.back().bytes_per_us / 1e3, memory);
    }
    return TableFact(
        "Roof",
        fmt::format("share of the measured ceiling: c for compute ({}), m for memory ({})", compute,
                    memory),
        options_);
  }

  std::string Findings() const {
    if (report_.findings.empty()) return "";
    std::string text = "\n" + Styled("What could be saved", Style::kBold, options_.color) + "\n";
    for (const Finding& finding : report_.findings) {
      text +=
          WrapText("- ", fmt::format("{}: {}.", SavingText(finding), finding.text), options_.width);
    }
    return text;
  }

  const ProfileReport& report_;
  const RenderOptions& options_;
  const std::vector<ProfileColumn> titled_ = TitledProfileColumns();
  std::vector<ProfileRow> rows_;
  std::vector<std::string> labels_;
  std::map<std::string, std::string> kernel_labels_;  // With the number of further fused layers.
  double overhead_us_ = 0;
  double rows_us_ = 0;
  double slowest_us_ = 0;
  double whole_us_ = 0;  // What shares are shares of.
  bool repeats_ = false;
  bool on_device_ = false;
};

}  // namespace

std::string ProfileTable(const ProfileReport& report, const RenderOptions& options) {
  return ProfileTableWriter(report, options).Write();
}

}  // namespace lamina
