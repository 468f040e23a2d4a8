#pragma once

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"
#include "ops/forms/recurrent.h"

namespace lamina::cpu {

// What a cell that is not ordinary has, in one direction.
struct CellOptions {
  std::array<GateFunction, 3> functions;
  float clip = 0;
  bool input_forget = false;
  const float* peepholes = nullptr;
};

// One sample's gates at one step: the two products, with their biases, each [gates, units].
struct GateSums {
  const float* from_input = nullptr;
  const float* from_state = nullptr;
  int64_t units = 0;
  const CellOptions* options = nullptr;
  float cell_clip = 0;  // Any LSTM may have one.
};

// The elementwise halves of the cells. States are updated in place.
struct CellSteps {
  void (*rnn)(const GateSums& sums, float* hidden);
  void (*lstm)(const GateSums& sums, float* hidden, float* memory);
  // out = reset gate * values
  void (*apply_reset)(const GateSums& sums, const float* values, float* out);
  // `recalled` is the state's part of the candidate, after the reset gate.
  void (*gru)(const GateSums& sums, const float* recalled, float* hidden);
};

struct CellRoutines {
  CellSteps ordinary;  // These ignore the options.
  CellSteps general;
};
LAMINA_DECLARE_SIMD(CellRoutines)

}  // namespace lamina::cpu
