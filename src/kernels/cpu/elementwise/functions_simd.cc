#include "kernels/cpu/elementwise/functions.h"
#include "kernels/cpu/elementwise/log_inl.h"

LAMINA_SIMD_BEGIN
namespace {

LAMINA_INLINE Vec Softplus(Vec x) {
  const Vec small = Exp(Neg(Abs(x)));
  return Max(Zero(), x) + LogOfRatio(small / (small + Splat(2)));
}

// With e = e^x, tanh(log(1 + e)) is e(e + 2) / (e(e + 2) + 2), and rounds to 1 long before x = 20.
LAMINA_INLINE Vec Mish(Vec x) {
  const Vec grown = Exp(Min(Splat(20), x));
  const Vec product = grown * (grown + Splat(2));
  return x * (product / (product + Splat(2)));
}

Vec SineOfEachLane(Vec x, bool cosine) {
  float lanes[kLanes];
  Store(x, lanes);
  for (float& lane : lanes) lane = cosine ? std::cos(lane) : std::sin(lane);
  return Load(lanes);
}

// Within 2e-7 absolute.
LAMINA_INLINE Vec Sine(Vec x, bool cosine) {
  // Pi is taken in three parts. Up to this size, the products with the first two are exact.
  constexpr float kLargestReduced = 8192;
  if (AnyLane(Less(Splat(kLargestReduced), Abs(x)))) return SineOfEachLane(x, cosine);
  const Vec phase = Splat(cosine ? 0.5f : 0);
  const Vec turns = Round(MulAdd(x, Splat(std::numbers::inv_pi_v<float>), phase));
  const Vec multiple = turns - phase;
  Vec rest = NegMulAdd(multiple, Splat(3.140625f), x);
  rest = NegMulAdd(multiple, Splat(9.67502593994140625e-4f), rest);
  rest = NegMulAdd(multiple, Splat(1.509957990978376e-7f), rest);
  const Vec square = rest * rest;
  const Vec series = Polynomial(square, 1 / 6227020800.0f, -1 / 39916800.0f, 1 / 362880.0f,
                                -1 / 5040.0f, 1 / 120.0f, -1 / 6.0f);
  const Vec sine = MulAdd(rest * square, series, rest);
  const Vec half = turns * Splat(0.5f);
  return Select(Equal(half, Round(half)), sine, Neg(sine));
}

// Of all negative numbers, only infinity has such a power.
LAMINA_INLINE Vec BaseOfFractionalPower(Vec x) {
  return Select(Equal(x, Splat(-INFINITY)), Neg(x), x);
}

void ApplyUnaryFunction(const UnaryFunction& function, const float* in, float* out, int64_t count) {
  using Kind = UnaryFunction::Kind;
  const Vec alpha = Splat(function.alpha);
  // One call of the function per loop, rather than MapFloats's two, halves the code.
  const auto map = [=](const auto& of) {
    for (int64_t index = 0; index < count; index += kLanes) {
      StoreFirst(of(LoadFirst(in + index, count - index)), out + index, count - index);
    }
  };
  switch (function.kind) {
    case Kind::kSoftplus:
      return map([](Vec x) { return Softplus(x); });
    case Kind::kMish:
      return map([](Vec x) { return Mish(x); });
    case Kind::kSoftsign:
      return map([](Vec x) { return x / (Splat(1) + Abs(x)); });
    case Kind::kExponentialUnit:
      return map([=, gain = Splat(function.gain), rate = Splat(function.rate)](Vec x) {
        const Vec below = alpha * Expm1InRange(Clip(x * rate, Splat(-80), Zero()));
        return gain * Select(Less(Zero(), x), x, below);
      });
    case Kind::kSin:
    case Kind::kCos:
      return map([cosine = function.kind == Kind::kCos](Vec x) { return Sine(x, cosine); });
    case Kind::kFloor:
      return map([](Vec x) { return Floor(x); });
    case Kind::kCeil:
      return map([](Vec x) { return Ceil(x); });
    case Kind::kRound:
      return map([](Vec x) { return Round(x); });
    case Kind::kClip:
      return map([=, high = Splat(function.gain)](Vec x) { return Clip(x, alpha, high); });
    case Kind::kHalfPower:
      return map([](Vec x) { return Abs(Sqrt(BaseOfFractionalPower(x))); });  // Never -0.
    case Kind::kFractionalPower:
      return map([=](Vec x) { return PowerOfPositive(BaseOfFractionalPower(x), alpha); });
  }
}

}  // namespace

const UnaryRoutines kUnaryRoutines = {.apply = ApplyUnaryFunction};

LAMINA_SIMD_END
