#include "base/process/command_signals.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <string_view>

#include "platform/io/descriptor.h"

namespace lamina {
namespace {

using platform::Signal;

// Time for the work's own error, which says more, to arrive first, even from an agent.
constexpr double kTimeoutGraceSeconds = 3;

std::atomic<int> status_on_timeout = 0;

void ExitOnTimeout(int /*signal*/) {
  constexpr std::string_view kMessage = "error: timed out\n";
  platform::WriteSome(platform::kStandardError, std::as_bytes(std::span(kMessage)));
  std::_Exit(status_on_timeout);
}

}  // namespace

CommandSignals::CommandSignals(double timeout_seconds, int timeout_status)
    : saved_{Signal::kInterrupt, Signal::kBrokenPipe, Signal::kFileTooLarge, Signal::kAlarm},
      has_alarm_(timeout_seconds > 0) {
  if (!platform::IsIgnored(Signal::kInterrupt)) platform::UseDefaultAction(Signal::kInterrupt);
  platform::IgnoreSignal(Signal::kBrokenPipe);
  platform::IgnoreSignal(Signal::kFileTooLarge);
  if (has_alarm_) {
    status_on_timeout = timeout_status;
    platform::HandleSignal(Signal::kAlarm, ExitOnTimeout, platform::WaitingCall::kResumes);
    platform::SetAlarmInterval(std::min(std::ceil(timeout_seconds) + kTimeoutGraceSeconds, 1e9));
  }
}

CommandSignals::~CommandSignals() {
  if (has_alarm_) platform::SetAlarmInterval(0);
}

}  // namespace lamina
