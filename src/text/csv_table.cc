#include "text/csv_table.h"

#include <algorithm>
#include <charconv>

#include "base/checked.h"
#include "text/decode.h"
#include "text/text.h"

namespace lamina {
namespace {

constexpr int kMostRowsAboveHeader = 50;

std::string TrimCell(std::string_view cell) {
  const size_t first = cell.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return std::string(cell.substr(first, cell.find_last_not_of(" \t") + 1 - first));
}

class CsvReader {
 public:
  CsvReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  bool done() const { return rest_.empty(); }
  bool quote_left_open() const { return quote_left_open_; }

  CsvRow NextRow() {
    CsvRow row{.line = line_};
    do {
      row.cells.push_back(NextCell());
    } while (Skip(separator_));
    Skip('\r');
    Skip('\n');
    ++line_;
    return row;
  }

 private:
  bool Skip(char wanted) {
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view TakeUntil(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string NextCell() {
    while (Skip(' ')) continue;
    std::string cell;
    for (bool quoted = Skip('"'); quoted;) {
      cell += TakeUntil("\"");
      quote_left_open_ = !Skip('"');
      quoted = Skip('"');
      if (quoted) cell += '"';
    }
    line_ += std::count(cell.begin(), cell.end(), '\n');
    const char stops[] = {separator_, '\r', '\n'};
    cell += TakeUntil({stops, std::size(stops)});
    return TrimCell(cell);
  }

  std::string_view rest_;
  char separator_;
  int64_t line_ = 1;
  bool quote_left_open_ = false;
};

bool HoldsNoData(const CsvRow& row) {
  if (row.cells.size() == 1 && (row.cells[0].starts_with("```") || row.cells[0].starts_with('#'))) {
    return true;
  }
  return std::all_of(row.cells.begin(), row.cells.end(),
                     [](const std::string& cell) { return cell.empty(); });
}

bool AllDigits(std::string_view text) {
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Removes `mark` from the whole part of a number if it stands between groups of three digits.
void RemoveThousands(std::string& number, std::string_view mark, size_t fewest_marks) {
  size_t at = number.find(mark);
  if (at == 0 || at > 3 || number[0] == '0') return;
  std::string joined = number.substr(0, at);
  size_t marks = 0;
  for (; number.compare(at, mark.size(), mark) == 0; at += mark.size() + 3, ++marks) {
    const std::string group = number.substr(at + mark.size(), 3);
    if (group.size() != 3 || !AllDigits(group)) return;
    joined += group;
  }
  const bool fraction_follows = at < number.size() && (number[at] == '.' || number[at] == ',');
  if (fraction_follows || (at == number.size() && marks >= fewest_marks)) {
    number = joined + number.substr(at);
  }
}

// Takes "e6" or "E+06" off the end.
int TakeExponent(std::string& number) {
  const size_t mark = number.find_first_of("eE");
  if (mark == std::string::npos) return 0;
  const size_t first = mark + (number.compare(mark + 1, 1, "+") == 0 ? 2 : 1);
  int8_t exponent = 0;
  const char* end = number.data() + number.size();
  const std::from_chars_result parsed = std::from_chars(number.data() + first, end, exponent);
  if (parsed.ec != std::errc{} || parsed.ptr != end) return 0;
  number.resize(mark);
  return exponent;
}

}  // namespace

CsvTable ReadCsvTable(std::string_view bytes, FunctionRef<bool(std::string_view)> is_column) {
  const std::string text = DecodeText(bytes);
  CsvTable table;
  CsvReader below_header("", ',');
  int64_t most_columns = 0;
  for (const char separator : {',', ';', '\t'}) {
    CsvReader reader(text, separator);
    for (int count = 0; count <= kMostRowsAboveHeader && !reader.done(); ++count) {
      CsvRow row = reader.NextRow();
      for (std::string& cell : row.cells) cell = LowerCaseAscii(cell);
      const int64_t columns = std::count_if(row.cells.begin(), row.cells.end(), is_column);
      if (columns <= most_columns) continue;
      most_columns = columns;
      table.separator = separator;
      table.header = std::move(row);
      below_header = reader;
    }
  }
  while (!below_header.done()) {
    CsvRow row = below_header.NextRow();
    if (below_header.quote_left_open()) ThrowInvalid("line {}: a quote is never closed", row.line);
    if (!HoldsNoData(row)) table.rows.push_back(std::move(row));
  }
  return table;
}

int64_t ParseWholeNumber(std::string_view cell, char separator) {
  const std::string_view shown = cell.substr(0, 40);
  const bool negative = cell.starts_with('-');
  std::string number(cell.substr(negative || cell.starts_with('+') ? 1 : 0));
  for (const std::string_view mark : {" ", "\u00A0", "\u202F", "'", "_"}) {
    RemoveThousands(number, mark, 1);
  }
  // Where commas separate the cells, they are not decimal marks.
  RemoveThousands(number, ",", separator == ',' ? 1 : 2);
  RemoveThousands(number, ".", 2);
  const size_t length = number.size();
  int64_t exponent = TakeExponent(number);
  if (const size_t point = number.find_first_of(".,"); point != std::string::npos) {
    const auto decimals = static_cast<int64_t>(number.size() - point - 1);
    if (decimals == 3 && point >= 1 && point <= 3 && number.size() == length && number[0] != '0') {
      ThrowInvalid("in '{}', the '{}' may mark thousands or decimals; write the number without it",
                   shown, number[point]);
    }
    exponent -= decimals;
    number.erase(point, 1);
  }
  for (; exponent < 0 && number.size() > 1 && number.back() == '0'; ++exponent) number.pop_back();
  if (number.empty() || !AllDigits(number) || (exponent < 0 && number != "0")) {
    ThrowInvalid("'{}' is not a whole number", shown);
  }
  number.append(std::max<int64_t>(exponent, 0), '0');
  int64_t value = 0;
  if (std::from_chars(number.data(), number.data() + number.size(), value).ec != std::errc{}) {
    ThrowOverLimit("'{}' does not fit in 64 bits", shown);
  }
  return negative ? -value : value;
}

}  // namespace lamina
