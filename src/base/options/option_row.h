#pragma once

// The form of the rows in option_table.h, and ways to walk them.

#include <functional>
#include <limits>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "lamina/error.h"

namespace lamina {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// An option with this kind of value counts bytes, and so takes units.
inline constexpr std::string_view kSizeValue = "SIZE";

struct OptionInfo {
  std::string_view name;   // Python's keyword. With dashes for underscores, it is the flag.
  std::string_view value;  // What the help calls its value. Empty for a switch.
  std::string_view help;
  // The range of a number. Its default passes too, where that stands for an automatic choice.
  double least = 0;
  double most = kUnbounded;
  ErrorKind too_large = ErrorKind::kOverLimit;
  std::string_view flag;      // If it differs from the name.
  bool is_plain_flag = true;  // If not, the command fills the option in by other means.
};

// `member` points to a member of the options, or is a function that returns one.
template <typename Member>
struct OptionRow {
  constexpr OptionRow(Member its_member, const OptionInfo& its_info)
      : member(its_member), info(its_info) {}

  Member member;
  OptionInfo info;
};

template <typename Options>
struct OptionTable;

template <typename Options>
constexpr const auto& OptionRowsOf() {
  return OptionTable<std::remove_const_t<Options>>::kRows;
}

// Calls `visit(info, member)` for each row.
template <typename Options, typename Visit>
void ForEachOption(Options& options, const Visit& visit) {
  std::apply(
      [&](const auto&... rows) { (visit(rows.info, std::invoke(rows.member, options)), ...); },
      OptionRowsOf<Options>());
}

// References to the members of the rows from `kFirst` on.
template <size_t kFirst = 0, typename Options>
auto TieOptions(Options& options) {
  constexpr size_t kCount = std::tuple_size_v<std::decay_t<decltype(OptionRowsOf<Options>())>>;
  return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::tie(
        std::invoke(std::get<kFirst + kIndex>(OptionRowsOf<Options>()).member, options)...);
  }
  (std::make_index_sequence<kCount - kFirst>());
}

// Throws unless `value` is in the option's range.
void CheckOptionRange(const OptionInfo& info, double value);

template <typename Value>
void CheckOption(const OptionInfo& info, const Value& value, const Value& by_default) {
  if constexpr (std::is_arithmetic_v<Value>) {
    if (value != by_default) CheckOptionRange(info, static_cast<double>(value));
  }
}

template <typename Value>
void CheckOption(const OptionInfo& info, const std::optional<Value>& value,
                 const std::optional<Value>& /*by_default*/) {
  if constexpr (std::is_arithmetic_v<Value>) {
    if (value) CheckOptionRange(info, static_cast<double>(*value));
  }
}

// Throws unless every number is in its range.
template <typename Options>
void CheckOptions(const Options& options) {
  static const Options defaults;
  std::apply(
      [&](const auto&... rows) {
        (CheckOption(rows.info, std::invoke(rows.member, options),
                     std::invoke(rows.member, defaults)),
         ...);
      },
      OptionRowsOf<Options>());
}

}  // namespace lamina
