#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "platform/io/descriptor.h"

namespace lamina::platform {

int CurrentProcessId();

// As `ps` shows it. At most 15 characters count.
void NameThisProcess(const char* name);

// Runs `body` in a forked process, which ends when it returns or when this process dies. Gives the
// child's id.
Result<int> ForkBoundChild(const std::function<void()>& body);

// Closes every descriptor but `kept` and standard error. Standard input and output lead nowhere.
void KeepOnlyDescriptor(const Descriptor& kept);

// Starts a program, found on the PATH, with `socket` as its standard input and output. It stays in
// the terminal's process group, so that it can ask for a password, but Ctrl-C does not reach it.
Result<int> StartProgram(const std::vector<std::string>& arguments, const Descriptor& socket,
                         const Descriptor& standard_error);

// How a process ended.
struct ProcessEnd {
  int status = 0;
  int signal = 0;  // 0 if it exited.

  bool was_killed_outright() const;  // As the out-of-memory killer does it.
  std::string SignalName() const;
};

ProcessEnd WaitForEnd(int child);
// Nothing while it runs. It also counts as ended if other code in this process has waited for it.
std::optional<ProcessEnd> CheckForEnd(int child);
// Gives the number of children that have ended since the last call.
int ReapEndedChildren();

}  // namespace lamina::platform
