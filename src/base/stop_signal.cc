#include "base/stop_signal.h"

#include "base/error.h"

namespace lamina {

StopSignal::StopSignal(double timeout_seconds, std::function<bool()> interrupted)
    : armed_(timeout_seconds > 0 || interrupted != nullptr),
      timeout_seconds_(timeout_seconds),
      interrupted_(std::move(interrupted)),
      start_(std::chrono::steady_clock::now()),
      last_poll_(start_) {}

void StopSignal::CheckArmed() const {
  const auto now = std::chrono::steady_clock::now();
  const double elapsed_seconds = std::chrono::duration<double>(now - start_).count();
  if (timeout_seconds_ > 0 && elapsed_seconds > timeout_seconds_) {
    ThrowDevice("timed out after {} s", timeout_seconds_);
  }
  if (interrupted_ && now - last_poll_ >= std::chrono::milliseconds(50)) {
    last_poll_ = now;
    if (interrupted_()) ThrowDevice("interrupted");
  }
}

}  // namespace lamina
