#pragma once

#include <string>
#include <vector>

namespace lamina {

enum ExitStatus {
  kExitSuccess = 0,
  kExitCheckFailed = 1,  // A regression, a mismatch, or a budget or capacity that was not met.
  kExitInvalid = 2,      // Wrong usage or input, or over a limit.
  kExitUnsupported = 3,
  kExitDevice = 4,  // A device or connection failed, or time ran out.
};

// The `lamina` command, given its arguments without the program's name. Returns the exit status.
// Unlike the rest of the library it writes to standard output and standard error.
int RunCommand(const std::vector<std::string>& arguments);

}  // namespace lamina
