#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace lamina::remote {

struct AgentBinary {
  std::string path;
  SharedBytes file;
};

// Looks on this machine for an agent that runs on `processor`, as `uname -m` names it: at
// $LAMINA_AGENT, or else beside this library, in the build tree around it, and on the PATH.
std::optional<AgentBinary> FindAgentBinary(const std::string& processor, bool is_android);

// Says how to build one.
[[noreturn]] void ThrowNoAgentFor(const std::string& processor);

}  // namespace lamina::remote
