#pragma once

#include <cstdint>

#include "ops/attributes.h"

namespace lamina {

// The values are stored in program files.
enum class ActivationKind : uint8_t {
  kNone = 0,
  kClip = 1,       // min(max(x, alpha), beta); Relu is [0, infinity]. NaN passes through.
  kLeakyRelu = 2,  // x < 0 ? alpha * x : x
  kSigmoid = 3,
  kSilu = 4,         // x * sigmoid(x)
  kHardSigmoid = 5,  // clip(alpha * x + beta, 0, 1)
  kHardSwish = 6,    // x * clip(alpha * x + beta, 0, 1)
  kGelu = 7,
  kGeluTanh = 8,
  kTanh = 9,
};

// What a fused operator applies to each result, last of all. It is held in the attributes
// `activation`, `activation_alpha` and `activation_beta`.
struct Activation {
  ActivationKind kind = ActivationKind::kNone;
  float alpha = 0;
  float beta = 0;

  static Activation Read(const Attributes& attributes);
  static Activation FromCode(int64_t kind, float alpha, float beta);  // Throws on a bad code.
  void Write(Attributes& attributes) const;

  double Apply(double x) const;
};

}  // namespace lamina
