#pragma once

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

struct BlendTap {
  int64_t offset = 0;  // In elements.
  float weight = 0;
};

struct BlendRoutines {
  // Writes `items` runs of `length` floats, `pitch` apart. Each is the weighted sum of the runs
  // that its `tap_count` taps point to.
  void (*blend)(const float* from, const BlendTap* taps, int64_t tap_count, int64_t items,
                int64_t length, float* to, int64_t pitch);
  // Writes each of `count` floats twice, whatever their bits.
  void (*repeat_twice)(const float* from, int64_t count, float* to);
};
LAMINA_DECLARE_SIMD(BlendRoutines)

}  // namespace lamina::cpu
