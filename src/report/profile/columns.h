#pragma once

#include <span>
#include <string_view>
#include <variant>

#include "lamina/report_data.h"

namespace lamina {

// What a group of rows has in a column.
enum class Merging : uint8_t {
  kSum,       // Of numbers; lists are joined.
  kLargest,   // Of numbers.
  kIfAgreed,  // The value that all its rows have, or else none.
  kNone,
};

// A plain column of a profile. JSON in both directions, CSV, grouping, the table, the page and
// Python all follow from this.
struct ProfileColumn {
  template <typename... Types>
  using FieldOf = std::variant<Types ProfileRow::*...>;

  // In JSON, CSV and Python. It never changes once released. Its ending, "_us", "_bytes" or
  // "_percent", is the unit by which the table and the page format it.
  std::string_view name;
  FieldOf<std::string, std::vector<std::string>, std::vector<int64_t>, int64_t, double,
          std::optional<double>>
      field;
  Merging merging;
  // With a title, the table and the page show it: a time beside the other times, and anything else
  // before Live. Columns that they draw in a way of their own have none.
  std::string_view title;
  int drop_order = 0;  // As in Column. Titled columns also stand in this order.

  bool is_time() const { return name.ends_with("_us"); }
};

// In the order of JSON and CSV.
std::span<const ProfileColumn> ProfileColumns();
// Those that have a title, in the order of the table.
std::vector<ProfileColumn> TitledProfileColumns();

void ForEachRowField(auto& row, const auto& visit) {
  for (const ProfileColumn& column : ProfileColumns()) {
    std::visit([&](auto field) { visit(column.name, row.*field); }, column.field);
  }
}

}  // namespace lamina
