#pragma once

#include <span>

#include "tune/tuning_device.h"

namespace lamina {

// Two whole programs, timed in turn on seeded inputs.
struct RaceResult {
  // Of each round: the challenger's time over the holder's.
  static RaceResult OfRatios(std::span<const double> ratios);

  double ratio = 1;           // The median.
  bool is_clear_win = false;  // For the challenger, by more than noise explains.
};

// With `one_at_a_time`, the device never holds both.
RaceResult Race(const Program& holder, const Program& challenger, const TuningDevice& device,
                bool one_at_a_time);

}  // namespace lamina
