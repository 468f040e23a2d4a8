#include "measure/clock.h"

#include <limits>

#include "platform/board.h"

namespace lamina {

TickClock::TickClock(bool steady, const int64_t* simulated_ns) : simulated_ns_(simulated_ns) {
  // ARM's counter is no cheaper than the steady clock, which reads it without a system call.
  use_counter_ = !steady && simulated_ns == nullptr && platform::KernelKeepsTimeWithTsc();
  origin_ = ReadBoth();
}

// The tightest of a few tries, in case one was interrupted.
TickClock::Reading TickClock::ReadBoth() const {
  Reading best;
  int64_t narrowest = std::numeric_limits<int64_t>::max();
  for (int attempt = 0; attempt < 5; ++attempt) {
    const int64_t before = Now();
    const int64_t nanoseconds = SteadyNanoseconds();
    const int64_t gap = Now() - before;
    if (gap >= narrowest) continue;
    narrowest = gap;
    best = {before + gap / 2, nanoseconds};
  }
  return best;
}

double TickClock::MicrosecondsPerTick() const {
  const Reading now = ReadBoth();
  if (!use_counter_ || now.ticks <= origin_.ticks) return 1e-3;
  return 1e-3 * static_cast<double>(now.nanoseconds - origin_.nanoseconds) /
         static_cast<double>(now.ticks - origin_.ticks);
}

}  // namespace lamina
