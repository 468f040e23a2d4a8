#pragma once

// For tables that people bring from other tools. It has to guess separators and number formats, so
// a format that Lamina defines itself must not be read with it.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace lamina {

struct CsvRow {
  int64_t line = 0;                // From 1.
  std::vector<std::string> cells;  // Unquoted and trimmed.
};

struct CsvTable {
  char separator = ',';
  CsvRow header;             // In lower case. It has no cells if none was found.
  std::vector<CsvRow> rows;  // Those below it, but for blank ones and code fences.
};

// Reads CSV as people and spreadsheets save it: UTF-8 or UTF-16, with any line ends, separated by
// commas, semicolons or tabs, and below a title. The header is the row near the top with the most
// cells that `is_column` accepts.
CsvTable ReadCsvTable(std::string_view bytes, FunctionRef<bool(std::string_view)> is_column);

// Takes 4096, 4096.0, 4.096e3, 4 096 and 1,048,576. Throws for anything that is not a whole number,
// or that could be two different ones, such as 1.000.
int64_t ParseWholeNumber(std::string_view cell, char separator);

}  // namespace lamina
