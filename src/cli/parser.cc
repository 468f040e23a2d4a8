#include "cli/parser.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"
#include "lamina/version.h"

namespace lamina::cli {
namespace {

using DeclaredOptions = std::vector<std::pair<const OptionSpec*, const CLI::Option*>>;

DeclaredOptions DeclareOptions(CLI::App& app, const CommandSpec& command) {
  DeclaredOptions declared;
  const auto declare = [&](const OptionSpec& spec) {
    const std::string& name = spec.name;
    const std::string help(spec.help);
    const bool is_switch = spec.value.empty() && name.starts_with('-');
    CLI::Option* option = is_switch ? app.add_flag(name, help)->disable_flag_override()
                                    : app.add_option(name, CLI::callback_t(), help);
    if (!is_switch) option->type_name(std::string(spec.value));
    // The last value wins, so that a wrapper script's defaults can be overridden.
    if (name.starts_with('-')) spec.repeats ? option->take_all() : option->take_last();
    declared.emplace_back(&spec, option);
    return option;
  };
  for (const OptionSpec& spec : command.positionals) declare(spec)->required();
  for (const OptionGroup& group : command.groups) {
    for (const OptionSpec& spec : group.options) declare(spec)->group(std::string(group.title));
  }
  return declared;
}

void CheckCommandName(const std::vector<CommandSpec>& commands, const std::string& word) {
  std::vector<std::string> names;
  for (const CommandSpec& command : commands) {
    if (command.name == word) return;
    names.emplace_back(command.name);
  }
  ThrowInvalid("there is no command '{}'; the commands are {}", word, Join(names, ", "));
}

}  // namespace

CommandLine ParseCommandLine(const CommandSpec& tool, const std::vector<CommandSpec>& commands,
                             const std::vector<std::string>& arguments) {
  CLI::App app{std::string(tool.summary), std::string(tool.name)};
  app.footer(std::string(tool.footer));
  app.set_help_flag("-h,--help", "Show this help");
  app.set_version_flag("--version", fmt::format("{} {}", tool.name, Version()), "Show the version");
  app.require_subcommand(1);
  app.get_formatter()->column_width(32);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  app.get_formatter()->label("REQUIRED", "");

  const bool names_command = !arguments.empty() && !arguments[0].starts_with('-');
  if (names_command) CheckCommandName(commands, arguments[0]);
  CommandLine line;
  DeclaredOptions declared;
  for (size_t i = 0; i < commands.size(); ++i) {
    const CommandSpec& command = commands[i];
    CLI::App* sub = app.add_subcommand(std::string(command.name), std::string(command.summary));
    sub->group("Commands")->footer(std::string(command.footer));
    if (!names_command || command.name != arguments[0]) continue;
    line.command = i;
    declared = DeclareOptions(*sub, command);
  }

  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    return {.text = app.help()};
  } catch (const CLI::CallForVersion&) {
    return {.text = app.version() + "\n"};
  } catch (const CLI::ParseError& error) {
    if (!names_command) ThrowInvalid("a command must come first; see '{} --help'", tool.name);
    ThrowInvalid("{}; see '{} {} --help'", error.what(), tool.name, arguments[0]);
  }
  if (!names_command) ThrowInvalid("a command must come first; see '{} --help'", tool.name);
  for (const auto& [spec, option] : declared) {
    if (option->count() == 0) continue;
    line.values.emplace(spec->name.substr(spec->name.find(',') + 1), option->results());
  }
  return line;
}

}  // namespace lamina::cli
