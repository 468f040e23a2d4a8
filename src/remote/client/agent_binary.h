#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

namespace lamina::remote {

struct AgentBinary {
  std::string path;
  SharedBytes file;
};

// The value of LAMINA_AGENT, if it has one.
std::optional<std::string> ChosenAgentPath();

// Looks on this machine for an agent that runs on `processor`, as `uname -m` names it: at the
// chosen path, or else beside this library, in the build tree around it, and on the PATH. Its
// static twin follows it, for a device whose C library is too old.
std::vector<AgentBinary> FindAgentBinaries(const std::string& processor, bool is_android);

// Says how to build one.
[[noreturn]] void ThrowNoAgentFor(const std::string& processor);

}  // namespace lamina::remote
