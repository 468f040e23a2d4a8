#pragma once

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/console.h"
#include "lamina/error.h"

namespace lamina::cli {

struct Invocation {
  const Arguments& arguments;
  Console& console;
};

struct Command {
  CommandSpec spec;
  ExitStatus (*run)(const Invocation& invocation);
};

CommandSpec ToolSpec();
std::vector<Command> AllCommands();

ExitStatus ProfileCommand(const Invocation& invocation);
ExitStatus BenchCommand(const Invocation& invocation);
ExitStatus MemoryCommand(const Invocation& invocation);
ExitStatus InferenceCommand(const Invocation& invocation);  // `lamina run`
ExitStatus CompileCommand(const Invocation& invocation);
ExitStatus FitCommand(const Invocation& invocation);
ExitStatus InspectCommand(const Invocation& invocation);
ExitStatus CompareCommand(const Invocation& invocation);
ExitStatus DiffCommand(const Invocation& invocation);
ExitStatus ShowCommand(const Invocation& invocation);
ExitStatus SweepCommand(const Invocation& invocation);
ExitStatus PlanCommand(const Invocation& invocation);
ExitStatus KeygenCommand(const Invocation& invocation);

// The rest of `lamina show`, for a sweep's report.
[[noreturn]] void ShowSweep(const Invocation& invocation, std::string_view json);

}  // namespace lamina::cli
