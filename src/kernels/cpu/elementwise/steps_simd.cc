#include "kernels/cpu/elementwise/log_inl.h"
#include "kernels/cpu/elementwise/steps.h"

LAMINA_SIMD_BEGIN
namespace {

template <typename Function>
LAMINA_INLINE void ZipFloats(const float* a, const float* b, float* out, int64_t count,
                             const Function& function) {
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Vec first = function(Load(a + i), Load(b + i));
    const Vec second = function(Load(a + i + kLanes), Load(b + i + kLanes));
    Store(first, out + i);
    Store(second, out + i + kLanes);
  }
  for (; i < count; i += kLanes) {
    const int64_t rest = count - i;
    StoreFirst(function(LoadFirst(a + i, rest), LoadFirst(b + i, rest)), out + i, rest);
  }
}

void ApplyElementwiseStep(const ElementwiseStep& step, const float* a, const float* b, float* out,
                          int64_t count) {
  switch (step.kind) {
    case StepKind::kAdd:
      return ZipFloats(a, b, out, count, [](Vec x, Vec y) { return x + y; });
    case StepKind::kSub:
      return ZipFloats(a, b, out, count, [](Vec x, Vec y) { return x - y; });
    case StepKind::kMul:
      return ZipFloats(a, b, out, count, [](Vec x, Vec y) { return x * y; });
    case StepKind::kDiv:
      return ZipFloats(a, b, out, count, [](Vec x, Vec y) { return x / y; });
    case StepKind::kMin:
      return ZipFloats(a, b, out, count, [](Vec x, Vec y) { return MinKeepingNan(x, y); });
    case StepKind::kMax:
      return ZipFloats(a, b, out, count, [](Vec x, Vec y) { return MaxKeepingNan(x, y); });
    case StepKind::kPRelu:
      return ZipFloats(a, b, out, count, [](Vec x, Vec y) { return LeakyRelu(x, y); });
    case StepKind::kActivate:
      return Activate(step.activation, a, out, count);
    case StepKind::kNeg:
      return MapFloats(a, out, count, [](Vec x) { return Neg(x); });
    case StepKind::kAbs:
      return MapFloats(a, out, count, [](Vec x) { return Abs(x); });
    case StepKind::kSqrt:
      return MapFloats(a, out, count, [](Vec x) { return Sqrt(x); });
    case StepKind::kReciprocal:
      return MapFloats(a, out, count, [](Vec x) { return Splat(1) / x; });
    case StepKind::kExp:
      return MapFloats(a, out, count, [](Vec x) { return Exp(x); });
    case StepKind::kErf:
      return MapFloats(a, out, count, [](Vec x) { return Erf(x); });
    case StepKind::kLog:
      return MapFloats(a, out, count, [](Vec x) { return Log(x); });
  }
}

}  // namespace

const ElementwiseRoutines kElementwiseRoutines = {.apply = ApplyElementwiseStep};

LAMINA_SIMD_END
