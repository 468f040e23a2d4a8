#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// The command line as tables of text. Only parser.cc sees CLI11, which is slow to compile.
namespace lamina::cli {

struct OptionSpec {
  std::string name;        // "--threads", "-o,--output", or for a positional argument "MODEL".
  std::string_view value;  // What the help calls its value. Empty for a switch.
  std::string_view help;
  bool repeats = false;
};

struct OptionGroup {
  std::string_view title;
  std::vector<OptionSpec> options;
};

struct CommandSpec {
  std::string_view name;
  std::string_view summary;
  std::vector<OptionSpec> positionals;
  std::vector<OptionGroup> groups;
  std::string_view footer;
};

struct CommandLine {
  std::string text;  // Help or the version. If there is any, nothing is to be run.
  size_t command = 0;
  // By the option's last name.
  std::map<std::string, std::vector<std::string>, std::less<>> values;
};

// Throws for wrong usage. `tool` gives the summary and footer of the main help.
CommandLine ParseCommandLine(const CommandSpec& tool, const std::vector<CommandSpec>& commands,
                             const std::vector<std::string>& arguments);

}  // namespace lamina::cli
