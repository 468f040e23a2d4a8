#include "platform/io/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace lamina::platform {

bool IsTerminal(int descriptor) { return isatty(descriptor) != 0; }

std::optional<int> TerminalColumns(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

}  // namespace lamina::platform
