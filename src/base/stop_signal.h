#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace lamina {

// Lets long work end at a deadline, or when the user interrupts it. The default one never does.
class StopSignal {
 public:
  StopSignal() = default;
  // A timeout of 0 means none. `interrupted` may be slow, and is asked at most every 50 ms.
  explicit StopSignal(double timeout_seconds, std::function<bool()> interrupted = nullptr);

  // Throws a device error once the work should stop. Costs a branch, or a clock read when armed.
  void Check() const {
    if (armed_) CheckArmed();
  }

 private:
  void CheckArmed() const;

  bool armed_ = false;
  double timeout_seconds_ = 0;
  std::function<bool()> interrupted_;
  std::chrono::steady_clock::time_point start_;
  mutable std::chrono::steady_clock::time_point last_poll_;
  mutable bool was_interrupted_ = false;  // So that catching the error does not lose it.
};

// While it lives, PollStop on this thread checks `stop`.
class StopScope {
 public:
  explicit StopScope(const StopSignal& stop);
  ~StopScope();
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;

 private:
  const StopSignal* outer_;
};

// For the long loops of passes and reference kernels, which are handed no signal. `work` is roughly
// the number of arithmetic operations since the last call: little work seldom reads the clock.
inline constexpr int64_t kWorkBetweenStopChecks = 1 << 16;
void PollStop(int64_t work = kWorkBetweenStopChecks);

}  // namespace lamina
