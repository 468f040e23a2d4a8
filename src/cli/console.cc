#include "cli/console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "lamina/render_options.h"

namespace lamina::cli {
namespace {

constexpr int kTableWidth = 120;
constexpr std::string_view kEraseLine = "\r\x1b[K";

std::string_view EnvironmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsCapableTerminal(int descriptor) {
  return isatty(descriptor) != 0 && EnvironmentValue("TERM") != "dumb";
}

bool TakesColor(int descriptor) {
  return IsCapableTerminal(descriptor) && EnvironmentValue("NO_COLOR").empty();
}

int TerminalColumns(int descriptor) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : kTableWidth;
}

int ColorCodeOf(std::string_view label) {
  constexpr int kDim = 2;
  constexpr int kRed = 31;
  constexpr int kYellow = 33;
  if (label == "note") return kDim;
  return label == "warning" ? kYellow : kRed;
}

bool WriteToStream(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Some parents leave a shared pipe non-blocking.
      pollfd writable{descriptor, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace

Console::Console()
    : shows_progress_(IsCapableTerminal(STDERR_FILENO)),
      next_progress_(std::chrono::steady_clock::now() + std::chrono::milliseconds(300)) {}

void Console::Print(std::string_view text) {
  ClearProgress();
  if (!WriteToStream(STDOUT_FILENO, text) && errno != EPIPE) {
    ThrowInvalid("cannot write to standard output: {}", SystemErrorText());
  }
}

bool Console::prints_color() const { return TakesColor(STDOUT_FILENO); }

int Console::table_width() const {
  return std::clamp(TerminalColumns(STDOUT_FILENO), 60, kTableWidth);
}

void Console::Say(std::string_view label, std::string_view text) {
  ClearProgress();
  std::string prefix = fmt::format("{}:", label);
  if (TakesColor(STDERR_FILENO))
    prefix = fmt::format("\x1b[{}m{}\x1b[0m", ColorCodeOf(label), prefix);
  WriteToStream(STDERR_FILENO, prefix + " " + PrintableLines(text));
}

void Console::Progress(std::string_view what, int64_t done, int64_t total) {
  const auto now = std::chrono::steady_clock::now();
  if (!shows_progress_ || now < next_progress_) return;
  next_progress_ = now + std::chrono::milliseconds(80);
  // A line that wrapped could not be erased. The count needs the last few columns.
  const int room = std::max(TerminalColumns(STDERR_FILENO) - 8, 10);
  std::string line = PrintableLines(what.substr(0, room));
  line.resize(line.find('\n'));
  if (total > 0) {
    line += fmt::format(" {:.0f}%", 100 * static_cast<double>(done) / static_cast<double>(total));
  } else if (done > 0) {
    line += fmt::format(" {}", done);
  }
  WriteToStream(STDERR_FILENO, std::string(kEraseLine) + line);
  progress_is_shown_ = true;
}

void Console::ClearProgress() {
  if (progress_is_shown_) WriteToStream(STDERR_FILENO, kEraseLine);
  progress_is_shown_ = false;
}

}  // namespace lamina::cli
