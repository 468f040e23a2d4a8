#include "base/process/command_signals.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "cli/command.h"

namespace lamina::cli {
namespace {

// Time for the work's own error, which says more, to arrive first, even from an agent.
constexpr double kTimeoutGraceSeconds = 3;

void ExitOnTimeout(int /*signal*/) {
  constexpr std::string_view kMessage = "error: timed out\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(kExitDevice);
}

}  // namespace

CommandSignals::CommandSignals(double timeout_seconds) : has_alarm_(timeout_seconds > 0) {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], nullptr, &saved_[i]);
  if (std::signal(SIGINT, SIG_DFL) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (has_alarm_) {
    std::signal(SIGALRM, ExitOnTimeout);
    alarm(static_cast<unsigned>(std::min(std::ceil(timeout_seconds) + kTimeoutGraceSeconds, 1e9)));
  }
}

CommandSignals::~CommandSignals() {
  if (has_alarm_) alarm(0);
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &saved_[i], nullptr);
}

}  // namespace lamina::cli
