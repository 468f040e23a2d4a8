#include "lamina/render_options.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"

namespace lamina {
namespace {

constexpr std::array<std::string_view, 5> kFormatNames = {"table", "json", "csv", "trace", "html"};
constexpr std::array<std::string_view, 6> kGroupByNames = {"kernel",   "op",          "module",
                                                           "function", "instruction", "block"};

size_t FindChoice(std::span<const std::string_view> names, std::string_view name,
                  std::string_view what) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    ThrowInvalid("'{}' is not a {}: choose from {}", name, what,
                 Join({names.begin(), names.end()}, ", "));
  }
  return found - names.begin();
}

}  // namespace

std::string_view FormatName(Format format) { return kFormatNames.at(static_cast<size_t>(format)); }
std::string_view GroupByName(GroupBy by) { return kGroupByNames.at(static_cast<size_t>(by)); }

Format ParseFormat(std::string_view name) {
  return static_cast<Format>(FindChoice(kFormatNames, name, "format"));
}

GroupBy ParseGroupBy(std::string_view name) {
  return static_cast<GroupBy>(FindChoice(kGroupByNames, name, "grouping"));
}

}  // namespace lamina
