#pragma once

#include <optional>

namespace lamina::platform {

bool IsTerminal(int descriptor);

// Nothing unless it is a terminal that knows its size.
std::optional<int> TerminalColumns(int descriptor);

}  // namespace lamina::platform
