#pragma once

#include <chrono>
#include <cstdint>

namespace lamina {

inline int64_t SteadyNanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The cheapest trustworthy clock: the processor's own counter where the kernel keeps time with it
// too, which shows that it is steady and the same on all cores; otherwise the steady clock.
class TickClock {
 public:
  // With `steady`, ticks are the steady clock's nanoseconds, as devices report them. With
  // `simulated_ns`, they are whatever that holds.
  explicit TickClock(bool steady, const int64_t* simulated_ns = nullptr);

  int64_t Now() const {
    if (use_counter_) return ReadCounter();
    return simulated_ns_ != nullptr ? *simulated_ns_ : SteadyNanoseconds();
  }

  // Compared with the steady clock since construction, so the later it is asked the better.
  double MicrosecondsPerTick() const;

 private:
  struct Reading {
    int64_t ticks = 0;
    int64_t nanoseconds = 0;
  };

  static int64_t ReadCounter() {
#if defined(__x86_64__)
    return static_cast<int64_t>(__builtin_ia32_rdtsc());
#else
    return SteadyNanoseconds();
#endif
  }

  Reading ReadBoth() const;

  const int64_t* simulated_ns_;
  bool use_counter_ = false;
  Reading origin_;
};

}  // namespace lamina
