#include "text/text_table.h"

#include <algorithm>

namespace lamina {
namespace {

constexpr int kColumnGap = 2;

int64_t TableWidth(const std::vector<int>& widths) {
  int64_t total = -kColumnGap;
  for (const int width : widths) total += width > 0 ? width + kColumnGap : 0;
  return std::max<int64_t>(total, 0);
}

// Narrows the widest columns that allow it, until the table fits. Returns whether it does.
bool NarrowColumns(const std::vector<Column>& columns, int width, std::vector<int>& widths) {
  for (int64_t excess = TableWidth(widths) - width; excess > 0; --excess) {
    int* widest = nullptr;
    int most_spare = 0;
    for (size_t i = 0; i < columns.size(); ++i) {
      const int spare = columns[i].min_width > 0 ? widths[i] - columns[i].min_width : 0;
      if (spare <= most_spare) continue;
      most_spare = spare;
      widest = &widths[i];
    }
    if (widest == nullptr) return false;
    --*widest;
  }
  return true;
}

}  // namespace

void TextTable::AddRow(std::vector<Cell> cells) {
  cells.resize(columns_.size());
  for (Cell& cell : cells) cell.text = TerminalText(cell.text);
  rows_.push_back(std::move(cells));
}

std::vector<int> TextTable::FitWidths(int width) const {
  std::vector<int> natural(columns_.size());
  std::vector<size_t> droppable;
  for (size_t i = 0; i < columns_.size(); ++i) {
    for (const std::vector<Cell>& row : rows_) {
      if (!row.empty()) natural[i] = std::max(natural[i], DisplayWidth(row[i].text));
    }
    if (natural[i] > 0 || rows_.empty()) {
      natural[i] = std::max(natural[i], DisplayWidth(columns_[i].title));
    }
    if (columns_[i].min_width > 0) natural[i] = std::min(natural[i], std::max(width, 1));
    if (columns_[i].drop_order > 0) droppable.push_back(i);
  }
  std::stable_sort(droppable.begin(), droppable.end(), [this](size_t a, size_t b) {
    return columns_[a].drop_order < columns_[b].drop_order;
  });
  for (size_t dropped = 0;; ++dropped) {
    std::vector<int> widths = natural;
    if (NarrowColumns(columns_, width, widths) || dropped == droppable.size()) return widths;
    natural[droppable[dropped]] = 0;
  }
}

std::string TextTable::Render(int width, bool color) const {
  const std::vector<int> widths = FitWidths(width);
  const auto render_row = [&](const std::vector<Cell>& cells) {
    std::string line;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string text = Elide(cells[i].text, widths[i]);
      const std::string padding(widths[i] - DisplayWidth(text), ' ');
      const std::string styled = Styled(text, cells[i].style, color);
      line += columns_[i].align == Align::kLeft ? styled + padding : padding + styled;
      line.append(kColumnGap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    return line + '\n';
  };

  std::string rule;
  for (int64_t i = TableWidth(widths); i > 0; --i) rule += "─";
  rule = Styled(rule, Style::kDim, color) + '\n';

  std::vector<Cell> titles;
  titles.reserve(columns_.size());
  for (const Column& column : columns_) titles.emplace_back(column.title, Style::kBold);
  std::string text = render_row(titles) + rule;
  for (const std::vector<Cell>& row : rows_) text += row.empty() ? rule : render_row(row);
  return text;
}

}  // namespace lamina
