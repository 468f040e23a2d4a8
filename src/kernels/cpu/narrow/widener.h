#pragma once

#include <vector>

#include "kernels/cpu/narrow/routines.h"

namespace lamina::cpu {

// Widens any stretch of a tensor of codes, whose scales and zero points broadcast to it. The codes
// are runs, along each of which the scales either advance or stay the same.
class Widener {
 public:
  Widener(const Shape& codes, const Shape& scales, Target isa);

  // Writes the weights [begin, end), of which the first goes to `to`.
  void Widen(const Codes& codes, int64_t begin, int64_t end, float* to) const;

 private:
  struct Axis {
    int64_t size = 1;
    int64_t scale_stride = 0;
  };

  int64_t FirstScaleOf(int64_t run) const;

  const NarrowRoutines& routines_;
  int64_t count_;
  std::vector<Axis> axes_;  // Merged where they can be, from the innermost outwards.
};

}  // namespace lamina::cpu
