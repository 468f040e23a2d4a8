#include "base/process/standard_streams.h"

#include "base/error.h"
#include "platform/io/descriptor.h"
#include "platform/io/terminal.h"

namespace lamina {

bool IsTerminal(StandardStream stream) { return platform::IsTerminal(static_cast<int>(stream)); }

std::optional<int> TerminalColumns(StandardStream stream) {
  return platform::TerminalColumns(static_cast<int>(stream));
}

void WriteToStandardOutput(std::string_view text) {
  const std::error_code error =
      platform::WriteAll(platform::kStandardOutput, std::as_bytes(std::span(text)));
  if (error && error != std::errc::broken_pipe) {
    ThrowInvalid("cannot write to standard output: {}", error.message());
  }
}

void WriteToStandardError(std::string_view text) {
  platform::WriteAll(platform::kStandardError, std::as_bytes(std::span(text)));
}

}  // namespace lamina
