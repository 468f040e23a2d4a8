#pragma once

#include "kernels/cpu/simd/dispatch.h"
#include "ops/elementwise_program.h"

namespace lamina::cpu {

struct ElementwiseRoutines {
  // Applies one step to arrays of `count` floats. `out` may be either operand.
  void (*apply)(const ElementwiseStep& step, const float* a, const float* b, float* out,
                int64_t count);
};
LAMINA_DECLARE_SIMD(ElementwiseRoutines)

}  // namespace lamina::cpu
