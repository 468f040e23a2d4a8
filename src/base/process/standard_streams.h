#pragma once

#include <optional>
#include <string_view>

// For front ends. The library itself never prints.
namespace lamina {

enum class StandardStream { kOutput = 1, kError = 2 };

bool IsTerminal(StandardStream stream);
std::optional<int> TerminalColumns(StandardStream stream);

// A reader that has gone, as `head` does, is no error. Any other failure throws.
void WriteToStandardOutput(std::string_view text);
// There is nowhere to report a failure of this.
void WriteToStandardError(std::string_view text);

}  // namespace lamina
