#pragma once

// The rows of the option table, as flags.

#include "base/options/option_spelling.h"
#include "base/options/option_table.h"
#include "cli/arguments.h"

namespace lamina::cli {

inline OptionSpec SpecOf(const OptionInfo& info) {
  return {FlagOf(info.name), info.value, info.help};
}

template <typename Options>
std::vector<OptionSpec> FlagsOf() {
  std::vector<OptionSpec> flags;
  const Options defaults;
  ForEachOption(defaults, [&](const OptionInfo& info, const auto& /*member*/) {
    if (info.is_plain_flag) flags.push_back(SpecOf(info));
  });
  return flags;
}

// Reads a flag that was given.
template <typename Value>
void ReadFlag(const Arguments& arguments, const OptionInfo& info, Value& value) {
  const std::string flag = FlagOf(info.name);
  if constexpr (std::is_same_v<Value, bool>) {
    value = true;
  } else if constexpr (std::is_integral_v<Value>) {
    const auto least = static_cast<int64_t>(std::max<double>(info.least, INT32_MIN));
    const auto most = static_cast<int64_t>(std::min<double>(info.most, INT32_MAX));
    value = static_cast<Value>(info.value == kSizeValue ? *arguments.Bytes(flag)
                                                        : *arguments.Integer(flag, least, most));
  } else if constexpr (std::is_same_v<Value, double>) {
    value = *arguments.Amount(flag);
  } else if constexpr (std::is_same_v<Value, std::string>) {
    value = arguments.Text(flag);
  } else if constexpr (std::is_same_v<Value, std::vector<int>>) {
    value = arguments.Cores(flag);
  } else if constexpr (requires { value.has_value(); }) {
    ReadFlag(arguments, info, value.emplace());
  } else {
    static_assert(
        requires { typename Value::value_type; },  // InputFlags reads the collections.
        "the command cannot read an option of this type");
  }
}

template <typename Options>
Options ReadFlags(const Arguments& arguments) {
  Options options;
  ForEachOption(options, [&](const OptionInfo& info, auto& member) {
    if (info.is_plain_flag && arguments.Has(FlagOf(info.name))) ReadFlag(arguments, info, member);
  });
  return options;
}

}  // namespace lamina::cli
