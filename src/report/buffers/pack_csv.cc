#include "report/buffers/pack_csv.h"

#include <algorithm>
#include <array>

#include "base/checked.h"
#include "planner/check_packing.h"
#include "text/csv_table.h"
#include "text/text.h"

namespace lamina {
namespace {

enum BufferField { kId, kLower, kUpper, kSize, kAlign, kOffset, kGaps, kFieldCount };

struct ColumnName {
  std::string_view name;
  BufferField field;
};

// The first name of each field is at that field's position. `size_bytes` is as in memory reports.
constexpr ColumnName kColumnNames[] = {
    {"id", kId},           {"lower", kLower},   {"upper", kUpper}, {"size", kSize},
    {"alignment", kAlign}, {"offset", kOffset}, {"gaps", kGaps},   {"buffer", kId},
    {"buffer_id", kId},    {"begin", kLower},   {"start", kLower}, {"end", kUpper},
    {"size_bytes", kSize}};

const ColumnName* FindColumnName(std::string_view name) {
  for (const ColumnName& column : kColumnNames) {
    if (column.name == name) return &column;
  }
  return nullptr;
}

class BufferTable {
 public:
  explicit BufferTable(std::string_view text)
      : table_(ReadCsvTable(
            text, [](std::string_view name) { return FindColumnName(name) != nullptr; })) {
    FindColumns();
    for (const CsvRow& row : table_.rows) {
      try {
        blocks_.push_back(ReadBlock(row));
      } catch (const Error& error) {
        RethrowWithContext(error, fmt::format("line {}", row.line));
      }
    }
    RefuseTotalsRow();
  }

  std::span<const Block> blocks() const { return blocks_; }
  std::string Id(size_t block) const { return std::string(Cell(table_.rows[block], kId)); }

  std::vector<PlannedBuffer> Buffers(std::span<const int64_t> offsets) const {
    std::vector<PlannedBuffer> buffers;
    buffers.reserve(blocks_.size());
    for (size_t index = 0; index < blocks_.size(); ++index) {
      const Block& block = blocks_[index];
      buffers.push_back({Id(index), block.lower, block.upper, block.size, offsets[index]});
    }
    return buffers;
  }

  std::string Write(std::span<const int64_t> offsets) const {
    std::string csv =
        fmt::format("id,lower,upper,size,{}{}offset\n", columns_[kAlign] ? "alignment," : "",
                    columns_[kGaps] ? "gaps," : "");
    for (size_t index = 0; index < blocks_.size(); ++index) {
      const Block& block = blocks_[index];
      csv += fmt::format("{},{},{},{},", CsvText(Id(index), /*keep_encoding=*/true), block.lower,
                         block.upper, block.size);
      if (columns_[kAlign]) csv += fmt::format("{},", block.alignment);
      if (columns_[kGaps]) {
        std::vector<std::string> gaps;
        gaps.reserve(block.gaps.size());
        for (const TimeSpan gap : block.gaps)
          gaps.push_back(fmt::format("{}-{}", gap.lower, gap.upper));
        csv += Join(gaps, " ") + ",";
      }
      csv += fmt::format("{}\n", offsets[index]);
    }
    return csv;
  }

 private:
  void FindColumns() {
    const CsvRow& header = table_.header;
    if (header.cells.empty()) {
      ThrowInvalid("there is no header row; it must name the columns id, lower, upper and size");
    }
    for (size_t index = 0; index < header.cells.size(); ++index) {
      const ColumnName* column = FindColumnName(header.cells[index]);
      if (column == nullptr) continue;
      if (const std::optional<size_t> earlier = std::exchange(columns_[column->field], index)) {
        ThrowInvalid("line {}: the columns '{}' and '{}' mean the same; remove one", header.line,
                     header.cells[*earlier], column->name);
      }
      if (column->name == "end") upper_is_inclusive_ = true;
    }
    for (const BufferField field : {kId, kLower, kUpper, kSize}) {
      if (columns_[field]) continue;
      ThrowInvalid("line {}: the header has no column '{}'; it needs id, lower, upper and size",
                   header.line, kColumnNames[field].name);
    }
  }

  std::string_view Cell(const CsvRow& row, BufferField field) const {
    const size_t index = columns_[field].value_or(row.cells.size());
    return index < row.cells.size() ? std::string_view(row.cells[index]) : std::string_view();
  }

  int64_t Number(std::string_view text, BufferField field) const {
    try {
      if (text.empty()) ThrowInvalid("the value is missing");
      return ParseWholeNumber(text, table_.separator);
    } catch (const Error& error) {
      RethrowWithContext(
          error, fmt::format("column '{}'", table_.header.cells[columns_[field].value_or(0)]));
    }
  }

  int64_t Upper(std::string_view text, BufferField field) const {
    return CheckedAdd(Number(text, field), upper_is_inclusive_ ? 1 : 0);
  }

  std::vector<TimeSpan> ReadGaps(std::string_view list) const {
    std::vector<TimeSpan> gaps;
    while (!list.empty()) {
      const std::string_view gap = list.substr(0, list.find(' '));
      list.remove_prefix(std::min(gap.size() + 1, list.size()));
      if (gap.empty()) continue;
      if (gap.find('@') != std::string_view::npos) {
        ThrowUnsupported("gaps with a window, as in '{}', are not supported", gap);
      }
      const size_t dash = gap.find('-', 1);
      if (dash == std::string_view::npos) ThrowInvalid("the gap '{}' is not of the form 3-5", gap);
      gaps.push_back({Number(gap.substr(0, dash), kGaps), Upper(gap.substr(dash + 1), kGaps)});
    }
    return gaps;
  }

  Block ReadBlock(const CsvRow& row) const {
    for (size_t index = table_.header.cells.size(); index < row.cells.size(); ++index) {
      if (row.cells[index].empty()) continue;
      ThrowInvalid("it has {} values, and the header has {} columns", row.cells.size(),
                   table_.header.cells.size());
    }
    Block block{Number(Cell(row, kLower), kLower), Upper(Cell(row, kUpper), kUpper),
                Number(Cell(row, kSize), kSize)};
    if (!Cell(row, kAlign).empty()) block.alignment = Number(Cell(row, kAlign), kAlign);
    if (!Cell(row, kOffset).empty()) block.pinned_offset = Number(Cell(row, kOffset), kOffset);
    block.gaps = ReadGaps(Cell(row, kGaps));
    ValidateBlock(block);
    return block;
  }

  // A spreadsheet's sums would otherwise pass for one huge buffer.
  void RefuseTotalsRow() const {
    if (blocks_.size() < 3) return;
    const std::string id = Id(blocks_.size() - 1);
    if (!id.empty() && !id.starts_with("Total") && !id.starts_with("TOTAL") && id != "Sum") return;
    int64_t sum = 0;
    for (const Block& block : blocks().first(blocks_.size() - 1)) sum = CheckedAdd(sum, block.size);
    if (sum == blocks_.back().size) {
      ThrowInvalid("line {}: this is a row of totals, not a buffer; remove it",
                   table_.rows.back().line);
    }
  }

  CsvTable table_;
  std::array<std::optional<size_t>, kFieldCount> columns_;
  bool upper_is_inclusive_ = false;
  std::vector<Block> blocks_;
};

std::string SummarizePacking(const Packing& packing, size_t count,
                             std::optional<int64_t> capacity) {
  const int64_t waste = packing.height - packing.lower_bound;
  std::string result =
      fmt::format("{} buffer{} in {} bytes, ", count, count == 1 ? "" : "s", packing.height);
  if (waste == 0) {
    result += "the lower bound";
  } else {
    result += fmt::format("{} over the lower bound of {}", waste, packing.lower_bound);
  }
  if (!capacity) return "packed " + result;
  if (packing.verdict == Verdict::kFits) {
    return fmt::format("capacity {} fits: packed {}", *capacity, result);
  }
  if (packing.verdict == Verdict::kNotReached) {
    return fmt::format(
        "capacity {} was not reached within the search's limits, but may be possible; the best "
        "packing has {}",
        *capacity, result);
  }
  const std::string reason = *capacity < packing.lower_bound
                                 ? fmt::format("{} bytes are alive at once", packing.lower_bound)
                                 : "the search ruled out every packing";
  return fmt::format("capacity {} is proved impossible: {}; the best packing has {}", *capacity,
                     reason, result);
}

}  // namespace

PlanReport PackCsv(std::string_view text, std::optional<int64_t> capacity) {
  // A capacity is a question that wants an answer, so it gets more work than a wish for less waste.
  return PackCsv(text, {.capacity = capacity,
                        .greedy_work = 300'000'000,
                        .search_work = capacity ? 2'000'000'000 : 300'000'000});
}

PlanReport PackCsv(std::string_view text, const PackOptions& options) {
  const BufferTable table(text);
  const Packing packing = Pack(table.blocks(), options);
  CheckPacking(table.blocks(), packing.offsets, packing.height,
               [&](size_t block) { return table.Id(block); });
  return {.fits = packing.verdict == Verdict::kFits,
          .height_bytes = packing.height,
          .lower_bound_bytes = packing.lower_bound,
          .summary = SummarizePacking(packing, table.blocks().size(), options.capacity),
          .buffers = table.Buffers(packing.offsets),
          .csv = table.Write(packing.offsets)};
}

void ReadPackedCsv(PlanReport& report) {
  const BufferTable table(report.csv);
  std::vector<int64_t> offsets;
  for (const Block& block : table.blocks()) {
    if (!block.pinned_offset) ThrowInvalid("buffer '{}' has no offset", table.Id(offsets.size()));
    offsets.push_back(*block.pinned_offset);
  }
  report.buffers = table.Buffers(offsets);
  report.csv = table.Write(offsets);
}

}  // namespace lamina
