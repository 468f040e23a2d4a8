#pragma once

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

// Loops that do nothing useful as fast as the core can, from which a roofline's ceilings come.
struct PeakRoutines {
  // Each issues about `instructions` vector multiply-adds, and returns the operations done.
  double (*float_arithmetic)(int64_t instructions);
  double (*int8_arithmetic)(int64_t instructions);
  // Loads the same few vectors over and over.
  void (*loads)(int64_t instructions);
  // Each reads and writes `count` floats of `data` in all. `count` is a multiple of 1024.
  void (*traffic[4])(float* data, int64_t count);
  static constexpr int kRead = 1;  // The one that only reads.
};
LAMINA_DECLARE_SIMD(PeakRoutines)

}  // namespace lamina::cpu
