#include "cli/command.h"

#include <new>

#include "base/options/option_spelling.h"
#include "base/process/command_signals.h"
#include "cli/commands.h"

namespace lamina {
namespace {

ExitStatus ExitStatusOf(const Error& error) {
  if (dynamic_cast<const BudgetError*>(&error) != nullptr) return kExitCheckFailed;
  if (error.kind() == ErrorKind::kUnsupported) return kExitUnsupported;
  return error.kind() == ErrorKind::kDevice ? kExitDevice : kExitInvalid;
}

// `lamina help COMMAND` means `lamina COMMAND --help`.
std::vector<std::string> WithHelpAsOption(std::vector<std::string> arguments) {
  if (!arguments.empty() && arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  return arguments;
}

// The command may be part of a Python process, whose own spelling returns afterwards.
class FlagsInMessages {
 public:
  FlagsInMessages() = default;
  ~FlagsInMessages() { UseOptionSpelling(earlier_); }
  FlagsInMessages(const FlagsInMessages&) = delete;
  FlagsInMessages& operator=(const FlagsInMessages&) = delete;

 private:
  const OptionSpelling* earlier_ = UseOptionSpelling(&kFlagSpelling);
};

ExitStatus DispatchCommand(const std::vector<std::string>& words, cli::Console& console) {
  const std::vector<cli::Command> commands = cli::AllCommands();
  std::vector<cli::CommandSpec> specs;
  specs.reserve(commands.size());
  for (const cli::Command& command : commands) specs.push_back(command.spec);

  cli::CommandLine line = cli::ParseCommandLine(cli::ToolSpec(), specs, WithHelpAsOption(words));
  if (!line.text.empty()) {
    console.Print(line.text);
    return kExitSuccess;
  }
  const cli::Command& command = commands[line.command];
  const cli::Arguments arguments(std::move(line));
  const CommandSignals signals(arguments.Amount("--timeout").value_or(0), kExitDevice);
  return command.run({arguments, console});
}

}  // namespace

int RunCommand(const std::vector<std::string>& arguments) {
  const FlagsInMessages spelling;
  cli::Console console;
  try {
    return DispatchCommand(arguments, console);
  } catch (const Error& error) {
    console.Error(error.what());
    return ExitStatusOf(error);
  } catch (const std::bad_alloc&) {
    console.Error("out of memory");
  } catch (const std::exception& error) {
    console.Error(std::string("internal error: ") + error.what());
  }
  return kExitInvalid;
}

}  // namespace lamina
