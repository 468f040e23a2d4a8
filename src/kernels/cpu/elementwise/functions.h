#pragma once

#include <cstdint>

#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

// The functions of one float that ONNX has and lamina.Elementwise lacks.
struct UnaryFunction {
  enum class Kind : uint8_t {
    kSoftplus,
    kMish,
    kSoftsign,
    kExponentialUnit,  // gain * (x > 0 ? x : alpha * (e^(rate * x) - 1))
    kSin,
    kCos,
    kFloor,
    kCeil,
    kRound,
    kClip,  // Between alpha and gain, which each run reads from its inputs.
    kHalfPower,
    kFractionalPower,  // x^alpha, where alpha is not whole.
  };

  Kind kind = Kind::kSoftplus;
  float alpha = 1;
  float gain = 1;
  float rate = 1;
};

struct UnaryRoutines {
  // `in` and `out` may be the same.
  void (*apply)(const UnaryFunction& function, const float* in, float* out, int64_t count);
};
LAMINA_DECLARE_SIMD(UnaryRoutines)

}  // namespace lamina::cpu
