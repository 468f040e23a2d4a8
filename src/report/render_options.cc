#include "lamina/render_options.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace lamina {
namespace {

using ChoiceNames = std::array<std::string_view, 5>;
constexpr ChoiceNames kFormatNames = {"table", "json", "csv", "trace", "html"};
constexpr ChoiceNames kGroupByNames = {"kernel", "op", "module", "function", "instruction"};

size_t FindChoice(const ChoiceNames& names, std::string_view name, std::string_view what) {
  const auto* found = std::find(names.begin(), names.end(), name);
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
