#include "base/format.h"

#include <array>

// Compiling fmt here, rather than linking libfmt, keeps the agent and the wheel self-contained.
#ifndef FMT_HEADER_ONLY
#include <fmt/format-inl.h>

template char fmt::detail::decimal_point_impl(locale_ref);
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
#endif

namespace lamina {

std::string Join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) joined += separator;
    joined += parts[i];
  }
  return joined;
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  int decimals = 0;
  if (amount < 99.95) decimals = amount < 9.995 ? 2 : 1;
  return fmt::format("{:.{}f} {}", amount, decimals, kUnits[unit]);
}

}  // namespace lamina
