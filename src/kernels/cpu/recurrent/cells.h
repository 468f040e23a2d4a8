#pragma once

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

// One sample's gates at one step: the two products, with their biases, each [gates, units].
struct GateSums {
  const float* from_input = nullptr;
  const float* from_state = nullptr;
  int64_t units = 0;
};

// The elementwise halves of the cells, with their default functions. States are updated in place.
struct CellRoutines {
  void (*rnn)(const GateSums& sums, float* hidden);
  void (*lstm)(const GateSums& sums, float* hidden, float* memory);
  // out = reset gate * values
  void (*apply_reset)(const GateSums& sums, const float* values, float* out);
  // `recalled` is the state's part of the candidate, after the reset gate.
  void (*gru)(const GateSums& sums, const float* recalled, float* hidden);
};
LAMINA_DECLARE_SIMD(CellRoutines)

}  // namespace lamina::cpu
