#include "kernels/cpu/simd/activate.h"
#include "kernels/cpu/simd/vec_math.h"

LAMINA_SIMD_BEGIN

void Activate(const Activation& activation, const float* in, float* out, int64_t count,
              int64_t rows, int64_t pitch) {
  if (pitch == count) count *= std::exchange(rows, 1);
  const auto map = [=](const auto& function) {
    for (int64_t row = 0; row < rows; ++row) {
      MapFloats(in + row * pitch, out + row * pitch, count, function);
    }
  };
  const Vec alpha = Splat(activation.alpha);
  const Vec beta = Splat(activation.beta);
  switch (activation.kind) {
    case ActivationKind::kClip:
      return map([=](Vec x) { return Clip(x, alpha, beta); });
    case ActivationKind::kLeakyRelu:
      return map([=](Vec x) { return LeakyRelu(x, alpha); });
    case ActivationKind::kSigmoid:
      return map([](Vec x) { return Sigmoid(x); });
    case ActivationKind::kSilu:
      return map([](Vec x) { return Silu(x); });
    case ActivationKind::kHardSigmoid:
      return map([=](Vec x) { return HardSigmoid(x, alpha, beta); });
    case ActivationKind::kHardSwish:
      return map([=](Vec x) { return x * HardSigmoid(x, alpha, beta); });
    case ActivationKind::kGelu:
      return map([](Vec x) { return Gelu(x); });
    case ActivationKind::kGeluTanh:
      return map([](Vec x) { return GeluTanh(x); });
    case ActivationKind::kTanh:
      return map([](Vec x) { return Tanh(x); });
    case ActivationKind::kNone:
      if (in != out) map([](Vec x) { return x; });
  }
}

namespace {

void ExpOfArray(const float* in, float* out, int64_t count) {
  MapFloats(in, out, count, [](Vec x) { return Exp(x); });
}

void ErfOfArray(const float* in, float* out, int64_t count) {
  MapFloats(in, out, count, [](Vec x) { return Erf(x); });
}

}  // namespace

const ActivateRoutines kActivateRoutines = {
    .activate = Activate, .exp = ExpOfArray, .erf = ErfOfArray};

LAMINA_SIMD_END
