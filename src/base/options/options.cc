#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "base/options/option_table.h"
#include "base/options/parse.h"

namespace lamina {
namespace {

template <typename... Options>
std::vector<OptionInfo> InfoOfRows() {
  std::vector<OptionInfo> all;
  const auto add = [&](const auto&... rows) { (all.push_back(rows.info), ...); };
  (std::apply(add, OptionRowsOf<Options>()), ...);
  return all;
}

std::vector<OptionInfo> AllOptions() {
  return InfoOfRows<BuildOptions, ModuleOptions, BenchOptions, ProfileOptions>();
}

std::string ShellWord(std::string_view text) {
  if (text.find_first_of(" \t\"'$&()*;<>?[]\\`|{}#!") == std::string::npos)
    return std::string(text);
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
  return word + "'";
}

std::string OptionAsFlag(std::string_view name, std::string_view value) {
  if (name == "profile_json") return fmt::format("`lamina profile {} json`", FlagOf("format"));
  return value.empty() ? FlagOf(name) : fmt::format("{} {}", FlagOf(name), ShellWord(value));
}

std::string ShapesAsFlags(const NamedShapes& shapes) {
  std::vector<std::string> flags;
  for (const auto& [name, shape] : shapes) {
    flags.push_back(OptionAsFlag("shapes", fmt::format("{}={}", name, shape.ToString())));
  }
  return Join(flags, " ");
}

std::string OptionInCpp(std::string_view name, std::string_view value) {
  if (name == "input") return "Module::SetInput" + InputArguments(value);
  if (name == "input_sequence") return "ReadInputSequence";
  if (name == "profile_json") return "Profile, rendered as Format::kJson";
  if (value.empty()) return fmt::format("the option '{}'", name);
  return fmt::format("{{.{} = {}}}", name, OptionLiteral(name, value, "{}"));
}

std::string ShapesInCpp(const NamedShapes& shapes) {
  std::vector<std::string> entries;
  for (const auto& [name, shape] : shapes) {
    std::vector<std::string> dims;
    for (const int64_t dim : shape) dims.push_back(std::to_string(dim));
    entries.push_back(fmt::format("{{\"{}\", {{{}}}}}", name, Join(dims, ", ")));
  }
  return fmt::format("{{.shapes = {{{}}}}}", Join(entries, ", "));
}

constexpr OptionSpelling kCppSpelling{OptionInCpp, ShapesInCpp};

std::atomic<const OptionSpelling*> spelling_in_use = &kCppSpelling;

}  // namespace

const OptionSpelling kFlagSpelling{OptionAsFlag, ShapesAsFlags};

const OptionSpelling* UseOptionSpelling(const OptionSpelling* spelling) {
  return spelling_in_use.exchange(spelling);
}

std::string SpellOption(std::string_view name, std::string_view value) {
  return spelling_in_use.load()->option(name, value);
}

std::string SpellShapes(const NamedShapes& shapes) {
  return spelling_in_use.load()->shapes(shapes);
}

std::string FlagOf(std::string_view name) {
  std::string word(name);
  for (const OptionInfo& info : AllOptions()) {
    if (info.name == name && !info.flag.empty()) word = info.flag;
  }
  std::replace(word.begin(), word.end(), '_', '-');
  return "--" + word;
}

std::string RespellFlags(std::string_view message) {
  std::vector<OptionInfo> options = AllOptions();
  options.push_back({.name = "key_file"});
  const auto take_word = [&message] {
    const std::string_view word = message.substr(0, message.find_first_of(" ,;"));
    message.remove_prefix(word.size());
    return word;
  };
  std::string text;
  while (const size_t after_dashes = message.find("--") + 1) {
    text += message.substr(0, after_dashes - 1);
    message.remove_prefix(after_dashes - 1);
    const std::string_view flag = take_word();
    const auto option = std::find_if(options.begin(), options.end(), [&](const OptionInfo& info) {
      return FlagOf(info.name) == flag;
    });
    if (option == options.end()) {
      text += flag;
      continue;
    }
    const bool has_value = !option->value.empty() && message.starts_with(' ');
    if (has_value) message.remove_prefix(1);
    text += SpellOption(option->name, has_value ? take_word() : "");
  }
  return text += message;
}

std::string OptionLiteral(std::string_view name, std::string_view value,
                          std::string_view brackets) {
  if (name == "cores") return fmt::format("{}{}{}", brackets.front(), value, brackets.back());
  // Not ParseReal, whose tables a cut-down runtime would otherwise link for its messages.
  const bool is_number = !value.empty() && value.find_first_not_of("0123456789.-") == value.npos;
  return is_number ? std::string(value) : fmt::format("\"{}\"", value);
}

std::string InputArguments(std::string_view value) {
  const size_t equals = value.rfind('=');
  if (equals == std::string_view::npos) return "";
  return fmt::format("(\"{}\", {})", value.substr(0, equals), value.substr(equals + 1));
}

void CheckOptionRange(const OptionInfo& info, double value) {
  if (value > info.most) {
    throw Error(info.too_large,
                fmt::format("{} is {}, but may be at most {}", info.name, value, info.most));
  }
  if (info.least > -kUnbounded && !(value >= info.least)) {
    ThrowInvalid("{} is {}, but must be at least {}", info.name, value, info.least);
  }
}

}  // namespace lamina
