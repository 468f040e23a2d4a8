#pragma once

#include <string>
#include <vector>

namespace lamina {

// The `lamina` command, given its arguments without the program's name. Returns the exit status.
// Unlike the rest of the library it writes to standard output and standard error.
int RunCommand(const std::vector<std::string>& arguments);

}  // namespace lamina
