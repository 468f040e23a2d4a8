#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lamina {

enum class Format : uint8_t { kTable, kJson, kCsv, kTrace, kHtml };

// What one row of a profile stands for.
enum class GroupBy : uint8_t { kKernel, kOp, kModule, kFunction, kInstruction, kBlock };

// The names used on the command line. Parsing throws, and lists the names.
std::string_view FormatName(Format format);
std::string_view GroupByName(GroupBy by);
Format ParseFormat(std::string_view name);
GroupBy ParseGroupBy(std::string_view name);

struct RenderOptions {
  Format format = Format::kTable;
  GroupBy by = GroupBy::kKernel;
  int top = 0;           // Shows this many of the slowest rows, and sums up the rest. 0: all.
  int module_depth = 0;  // Parts of a layer's path that name its module. 0: chosen for the model.
  int width = 120;       // Of a table, in columns.
  bool color = false;    // Whether a table may use ANSI colours.
};

// Names and messages may hold any bytes that a model holds. This makes them safe for a terminal:
// valid UTF-8, with control characters spelled out. Each line ends with a line break.
std::string PrintableLines(std::string_view text);

}  // namespace lamina
