#include "base/stop_signal.h"

#include <utility>

#include "base/error.h"

namespace lamina {
namespace {

thread_local const StopSignal* scoped_stop = nullptr;
thread_local int64_t work_since_stop_check = 0;

}  // namespace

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
  if (interrupted_ && !was_interrupted_ && now - last_poll_ >= std::chrono::milliseconds(50)) {
    last_poll_ = now;
    was_interrupted_ = interrupted_();
  }
  if (was_interrupted_) ThrowDevice("interrupted");
}

StopScope::StopScope(const StopSignal& stop) : outer_(std::exchange(scoped_stop, &stop)) {}

StopScope::~StopScope() { scoped_stop = outer_; }

void PollStop(int64_t work) {
  work_since_stop_check += work;
  if (work_since_stop_check < kWorkBetweenStopChecks) return;
  work_since_stop_check = 0;
  if (scoped_stop != nullptr) scoped_stop->Check();
}

}  // namespace lamina
