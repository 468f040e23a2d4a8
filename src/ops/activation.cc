#include "ops/activation.h"

#include <cmath>
#include <numbers>

#include "base/error.h"

namespace lamina {
namespace {

double ClipKeepingNan(double x, double low, double high) {
  const double raised = x < low ? low : x;
  return raised > high ? high : raised;
}

}  // namespace

Activation Activation::Read(const Attributes& attributes) {
  return FromCode(attributes.Int("activation", 0), attributes.Float("activation_alpha", 0),
                  attributes.Float("activation_beta", 0));
}

Activation Activation::FromCode(int64_t kind, float alpha, float beta) {
  if (kind < 0 || kind > static_cast<int64_t>(ActivationKind::kTanh)) {
    ThrowInvalid("{} is not an activation", kind);
  }
  return {static_cast<ActivationKind>(kind), alpha, beta};
}

void Activation::Write(Attributes& attributes) const {
  attributes.Set("activation", static_cast<int64_t>(kind));
  attributes.Set("activation_alpha", alpha);
  attributes.Set("activation_beta", beta);
}

double Activation::Apply(double x) const {
  switch (kind) {
    case ActivationKind::kClip:
      return ClipKeepingNan(x, alpha, beta);
    case ActivationKind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case ActivationKind::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case ActivationKind::kSilu:
      return x / (1 + std::exp(-x));
    case ActivationKind::kHardSigmoid:
      return ClipKeepingNan(alpha * x + beta, 0, 1);
    case ActivationKind::kHardSwish:
      return x * ClipKeepingNan(alpha * x + beta, 0, 1);
    case ActivationKind::kGelu:
      return 0.5 * x * (1 + std::erf(x / std::numbers::sqrt2));
    case ActivationKind::kGeluTanh:
      return 0.5 * x *
             (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case ActivationKind::kTanh:
      return std::tanh(x);
    case ActivationKind::kNone:
      break;
  }
  return x;
}

}  // namespace lamina
