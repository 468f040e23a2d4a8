#pragma once

#include <string>
#include <vector>

#include "text/text.h"

namespace lamina {

enum class Align : uint8_t { kLeft, kRight };

struct Column {
  std::string title;
  Align align = Align::kLeft;
  // When the table is too wide, columns with a `min_width` are elided down to it, widest first.
  // If that is not enough, those with a `drop_order` are left out, lowest first.
  int min_width = 0;
  int drop_order = 0;
};

struct Cell {
  Cell() = default;
  // NOLINTBEGIN(google-explicit-constructor): most cells are only text.
  Cell(std::string text, Style style = Style::kPlain) : text(std::move(text)), style(style) {}
  Cell(const char* text, Style style = Style::kPlain) : text(text), style(style) {}
  // NOLINTEND(google-explicit-constructor)

  std::string text;
  Style style = Style::kPlain;
};

// Aligned columns for a terminal. Cells may hold any bytes: TerminalText is applied here. A column
// whose cells are all empty is left out.
class TextTable {
 public:
  explicit TextTable(std::vector<Column> columns) : columns_(std::move(columns)) {}

  void AddRow(std::vector<Cell> cells);  // Missing cells are empty.
  void AddRule() { rows_.emplace_back(); }

  // The titles, a rule and the rows, each ending in a line break.
  std::string Render(int width, bool color) const;

 private:
  std::vector<int> FitWidths(int width) const;

  std::vector<Column> columns_;
  std::vector<std::vector<Cell>> rows_;  // An empty one is a rule.
};

}  // namespace lamina
