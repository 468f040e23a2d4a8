#include "base/options/parse.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

namespace lamina {
namespace {

// The libc++ of Android's NDK has std::from_chars only for integers.
auto FromChars(const char* first, const char* last, double& number) {
  fast_float::from_chars_result result = fast_float::from_chars(first, last, number);
  // Older versions let a number that is too large pass as infinity.
  const bool has_digits = std::any_of(first, last, [](char c) { return c >= '0' && c <= '9'; });
  if (std::isinf(number) && has_digits) result.ec = std::errc::result_out_of_range;
  return result;
}
auto FromChars(const char* first, const char* last, int64_t& number) {
  return std::from_chars(first, last, number);
}

template <typename Number>
std::optional<Number> ParseWhole(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const char* end = text.data() + text.size();
  const auto parsed = FromChars(text.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return number;
}

std::optional<double> BytesInUnit(std::string unit) {
  for (char& letter : unit) letter = static_cast<char>(letter | 0x20);
  if (unit.empty() || unit == "b") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit.front());
  const std::string suffix = unit.substr(1);
  if (prefix == std::string_view::npos) return std::nullopt;
  if (suffix == "b") return std::pow(1000.0, prefix + 1);
  if (suffix.empty() || suffix == "i" || suffix == "ib") return std::pow(1024.0, prefix + 1);
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> ParseInteger(std::string_view text) { return ParseWhole<int64_t>(text); }
std::optional<double> ParseReal(std::string_view text) { return ParseWhole<double>(text); }

std::optional<double> ParseAmount(std::string_view text) {
  const std::optional<double> amount = ParseReal(Trimmed(text));
  return amount && std::isfinite(*amount) && *amount >= 0 ? amount : std::nullopt;
}

std::optional<int64_t> ParseBytes(std::string_view text) {
  const size_t unit_start = text.find_last_of("0123456789. ") + 1;
  const std::string_view number = text.substr(0, unit_start);
  const std::optional<double> amount = ParseAmount(number);
  const std::optional<double> unit = BytesInUnit(std::string(text.substr(unit_start)));
  if (!amount || !unit || *amount * *unit >= 0x1p63) return std::nullopt;
  // A double would round a large count of bytes.
  if (*unit == 1 && ParseInteger(number)) return ParseInteger(number);
  return static_cast<int64_t>(*amount * *unit);
}

std::optional<double> ParseDuration(std::string_view text) {
  constexpr std::pair<std::string_view, double> kMicrosecondsInUnit[] = {
      {"ns", 1e-3}, {"us", 1}, {"µs", 1}, {"μs", 1}, {"ms", 1e3}, {"s", 1e6}};
  text = Trimmed(text);
  for (const auto& [unit, microseconds] : kMicrosecondsInUnit) {
    if (!text.ends_with(unit)) continue;
    const std::optional<double> amount = ParseAmount(text.substr(0, text.size() - unit.size()));
    if (amount && std::isfinite(*amount * microseconds)) return *amount * microseconds;
  }
  return std::nullopt;
}

std::string_view Trimmed(std::string_view text, std::string_view padding) {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

bool ListsWord(std::string_view list, std::string_view word) {
  while (!list.empty()) {
    const size_t length = std::min(list.find(' '), list.size());
    if (list.substr(0, length) == word) return true;
    list.remove_prefix(std::min(length + 1, list.size()));
  }
  return false;
}

}  // namespace lamina
