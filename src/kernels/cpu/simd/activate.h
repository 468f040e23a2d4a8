#pragma once

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"
#include "ops/activation.h"

namespace lamina::cpu {

// vec_math.h's functions over arrays, for plain code. `in` and `out` may be the same.
struct ActivateRoutines {
  void (*activate)(const Activation& activation, const float* in, float* out, int64_t count,
                   int64_t rows, int64_t pitch);
  void (*exp)(const float* in, float* out, int64_t count);
  void (*erf)(const float* in, float* out, int64_t count);
};
LAMINA_DECLARE_SIMD(ActivateRoutines)

}  // namespace lamina::cpu
