#include "cli/arguments.h"

#include "base/error.h"
#include "base/options/parse.h"
#include "base/tensor/dim_ranges.h"

namespace lamina::cli {
namespace {

std::vector<std::string_view> SplitAtAny(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  while (true) {
    const size_t end = text.find_first_of(separators);
    parts.push_back(Trimmed(text.substr(0, end)));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

}  // namespace

std::optional<std::vector<DimRange>> ParseShapeRange(std::string_view text) {
  text = Trimmed(text, " []()");
  std::vector<DimRange> shape;
  if (text.empty() || text == "scalar") return shape;
  if (text.ends_with(',')) text.remove_suffix(1);
  for (const std::string_view part : SplitAtAny(text, "xX,")) {
    const std::optional<DimRange> dim = ParseDimRange(part);
    if (!dim) return std::nullopt;
    shape.push_back(*dim);
  }
  return shape;
}

std::vector<std::string> Arguments::All(std::string_view option) const {
  const auto found = values_.find(option);
  return found == values_.end() ? std::vector<std::string>() : found->second;
}

std::string Arguments::Text(std::string_view option) const {
  const std::vector<std::string> values = All(option);
  if (values.empty()) return "";
  // Most likely a shell variable that was never set.
  if (values.back().empty()) ThrowInvalid("{} is empty", option);
  return values.back();
}

void Arguments::Reject(std::string_view option, std::string_view expected) const {
  ThrowInvalid("{} is '{}', but must be {}", option, Text(option), expected);
}

std::optional<int64_t> Arguments::Integer(std::string_view option, int64_t min, int64_t max) const {
  if (!Has(option)) return std::nullopt;
  const std::optional<int64_t> value = ParseInteger(Text(option));
  if (!value || *value < min || *value > max) {
    Reject(option, fmt::format("a whole number from {} to {}", min, max));
  }
  return value;
}

std::optional<double> Arguments::Amount(std::string_view option) const {
  if (!Has(option)) return std::nullopt;
  const std::optional<double> amount = ParseAmount(Text(option));
  if (!amount) Reject(option, "a number, 0 or more");
  return amount;
}

std::optional<int64_t> Arguments::Bytes(std::string_view option) const {
  if (!Has(option)) return std::nullopt;
  const std::optional<int64_t> bytes = ParseBytes(Text(option));
  if (!bytes) Reject(option, "a size such as 1048576, 512KiB or 1.5MiB");
  return bytes;
}

std::optional<double> Arguments::Percent(std::string_view option) const {
  if (!Has(option)) return std::nullopt;
  const std::optional<double> percent = ParseAmount(Trimmed(Text(option), "%"));
  if (!percent) Reject(option, "a percentage such as 5%");
  return *percent / 100;
}

std::optional<double> Arguments::Duration(std::string_view option) const {
  if (!Has(option)) return std::nullopt;
  const std::optional<double> microseconds = ParseDuration(Text(option));
  if (!microseconds || *microseconds == 0)
    Reject(option, "a time with its unit, such as 10ms or 250us");
  return microseconds;
}

std::vector<int> Arguments::Cores(std::string_view option) const {
  constexpr int64_t kMaxCore = 4095;
  if (!Has(option)) return {};
  const std::string text = Text(option);
  std::vector<int> cores;
  for (const std::string_view part : SplitAtAny(text, ",")) {
    const std::vector<std::string_view> ends = SplitAtAny(part, "-");
    const std::optional<int64_t> first = ParseInteger(ends.front());
    const std::optional<int64_t> last = ParseInteger(ends.back());
    if (ends.size() > 2 || !first || !last || *first > *last || *last > kMaxCore) {
      Reject(option, "a list of cores such as 0,2 or 4-7");
    }
    for (int64_t core = *first; core <= *last; ++core) cores.push_back(static_cast<int>(core));
  }
  return cores;
}

}  // namespace lamina::cli
