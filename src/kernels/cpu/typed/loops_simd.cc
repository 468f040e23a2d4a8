#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "kernels/cpu/narrow/codes_inl.h"
#include "kernels/cpu/simd/half_bits.h"
#include "kernels/cpu/simd/vec_math.h"
#include "kernels/cpu/typed/doubles_inl.h"
#include "kernels/cpu/typed/loops.h"

LAMINA_SIMD_BEGIN
namespace {

template <auto kFunction, typename Result, typename... Operands, size_t... kPositions>
LAMINA_INLINE void MapArrays(Result (*)(Operands...), std::index_sequence<kPositions...>,
                             const void* const* given, void* out, int64_t count) {
  const void* const operands[] = {given[kPositions]...};  // A copy, which stores cannot alias.
  auto* results = static_cast<Result*>(out);
#pragma omp simd
  for (int64_t index = 0; index < count; ++index) {
    results[index] = kFunction(static_cast<const Operands*>(operands[kPositions])[index]...);
  }
}

template <typename Result, typename... Operands>
constexpr auto PositionsOf(Result (*)(Operands...)) {
  return std::index_sequence_for<Operands...>();
}

// The TypedLoop of a function of single elements.
template <auto kFunction>
void LoopOf(const void* const* operands, void* out, int64_t count) {
  MapArrays<kFunction>(kFunction, PositionsOf(kFunction), operands, out, count);
}

// A stored bool is any byte, and true unless it is 0.
using Truth = uint8_t;

// Integers wrap around, so both signs share these.
template <typename T>
struct Ring {
  static T Add(T a, T b) { return a + b; }
  static T Sub(T a, T b) { return a - b; }
  static T Mul(T a, T b) { return a * b; }
  static T Neg(T a) { return -a; }
  static Truth Equal(T a, T b) { return a == b; }

  static TypedLoop* Find(TypedStep step) {
    if (step == TypedStep::kAdd) return LoopOf<Add>;
    if (step == TypedStep::kSub) return LoopOf<Sub>;
    if (step == TypedStep::kMul) return LoopOf<Mul>;
    if (step == TypedStep::kNeg) return LoopOf<Neg>;
    return step == TypedStep::kEqual ? LoopOf<Equal> : nullptr;
  }
};

template <typename T>
struct Order {
  static T Min(T a, T b) { return (b < a) | IsNan(b) ? b : a; }
  static T Max(T a, T b) { return (b > a) | IsNan(b) ? b : a; }
  static T Clip(T x, T low, T high) {
    const T raised = x < low ? low : x;
    return raised > high ? high : raised;
  }
  static T Relu(T x) { return x < 0 ? 0 : x; }
  static T Sign(T x) { return x > 0 ? 1 : (x < 0 ? -1 : x); }
  static T Abs(T x) {
    if constexpr (std::is_floating_point_v<T>) {
      return std::abs(x);
    } else {
      return x < 0 ? static_cast<T>(-static_cast<std::make_unsigned_t<T>>(x)) : x;
    }
  }
  static Truth IsNan(T x) { return x != x; }  // NOLINT(misc-redundant-expression)
  static Truth Less(T a, T b) { return a < b; }
  static Truth AtMost(T a, T b) { return a <= b; }

  template <TypedLoop* kLoop>
  static void Swapped(const void* const* operands, void* out, int64_t count) {
    Combine(kLoop, operands[1], operands[0], out, count);
  }

  static TypedLoop* Find(TypedStep step) {
    if constexpr (std::is_signed_v<T>) {
      if (step == TypedStep::kRelu) return LoopOf<Relu>;
      if (step == TypedStep::kSign) return LoopOf<Sign>;
      if (step == TypedStep::kAbs) return LoopOf<Abs>;
    }
    if (step == TypedStep::kMin) return LoopOf<Min>;
    if (step == TypedStep::kMax) return LoopOf<Max>;
    if (step == TypedStep::kClip) return LoopOf<Clip>;
    if (step == TypedStep::kLess) return LoopOf<Less>;
    if (step == TypedStep::kAtMost) return LoopOf<AtMost>;
    if (step == TypedStep::kGreater) return Swapped<LoopOf<Less>>;
    return step == TypedStep::kAtLeast ? Swapped<LoopOf<AtMost>> : nullptr;
  }
};

template <typename T>
struct Bits {
  static T And(T a, T b) { return a & b; }
  static T Or(T a, T b) { return a | b; }
  static T Xor(T a, T b) { return a ^ b; }
  static T Not(T a) { return ~a; }
  static T Left(T a, T b) { return b < 8 * sizeof(T) ? a << b % (8 * sizeof(T)) : 0; }
  static T Right(T a, T b) { return b < 8 * sizeof(T) ? a >> b % (8 * sizeof(T)) : 0; }
  static T Select(Truth condition, T yes, T no) {
    return no ^ ((yes ^ no) & -static_cast<T>(condition != 0));
  }

  static TypedLoop* Find(TypedStep step) {
    if (step == TypedStep::kAnd) return LoopOf<And>;
    if (step == TypedStep::kOr) return LoopOf<Or>;
    if (step == TypedStep::kXor) return LoopOf<Xor>;
    if (step == TypedStep::kNot) return LoopOf<Not>;
    if (step == TypedStep::kShiftLeft) return LoopOf<Left>;
    return step == TypedStep::kShiftRight ? LoopOf<Right> : Ring<T>::Find(step);
  }
};

struct Logic {
  static Truth Of(Truth a) { return a < 1 ? a : 1; }
  static Truth And(Truth a, Truth b) { return Of(a) & Of(b); }
  static Truth Or(Truth a, Truth b) { return Of(a | b); }
  static Truth Xor(Truth a, Truth b) { return Of(a) ^ Of(b); }
  static Truth Equal(Truth a, Truth b) { return Xor(a, b) ^ 1; }
  static Truth Not(Truth a) { return Of(a) ^ 1; }

  static TypedLoop* Find(TypedStep step) {
    if (step == TypedStep::kAnd || step == TypedStep::kMin) return LoopOf<And>;
    if (step == TypedStep::kOr || step == TypedStep::kMax) return LoopOf<Or>;
    if (step == TypedStep::kXor) return LoopOf<Xor>;
    if (step == TypedStep::kEqual) return LoopOf<Equal>;
    return step == TypedStep::kNot ? LoopOf<Not> : nullptr;
  }
};

template <typename T>
struct Reals {
  static T Div(T a, T b) { return a / b; }
  static T Sqrt(T x) { return std::sqrt(x); }
  static T Pow(T base, T exponent) { return std::pow(base, exponent); }
  static T Fmod(T a, T b) { return std::fmod(a, b); }
  static T Threshold(T x, T least) { return x > least ? x : 0; }
  static Truth IsInf(T x) { return std::abs(x) > std::numeric_limits<T>::max(); }

  static TypedLoop* Find(TypedStep step) {
    if (step == TypedStep::kDiv) return LoopOf<Div>;
    if (step == TypedStep::kSqrt) return LoopOf<Sqrt>;
    if (step == TypedStep::kPow) return LoopOf<Pow>;
    if (step == TypedStep::kFmod) return LoopOf<Fmod>;
    if (step == TypedStep::kThreshold) return LoopOf<Threshold>;
    if (step == TypedStep::kIsInf) return LoopOf<IsInf>;
    return step == TypedStep::kIsNan ? LoopOf<Order<T>::IsNan> : Ring<T>::Find(step);
  }
};

// No processor divides vectors of integers, and a wider float's quotient truncates to the same.
LAMINA_INLINE uint8_t DivideBytes(uint8_t a, uint8_t b) {
  return static_cast<uint8_t>(static_cast<int32_t>(static_cast<float>(a) / static_cast<float>(b)));
}

LAMINA_INLINE int32_t DivideInts(int32_t a, int32_t b) {
  const bool overflows = (a == INT32_MIN) & (b == -1);
  return static_cast<int32_t>(static_cast<double>(a) / (b + 2 * overflows));
}

// While the quotient is small, float64 finds it and the remainder exactly.
LAMINA_INLINE float RemainderOfSmallQuotient(float a, float b) {
  const double quotient = static_cast<int32_t>(static_cast<double>(a) / b);
  return std::copysign(static_cast<float>(a - quotient * b), a);
}

void RemainderLoop(const void* const* operands, void* out, int64_t count) {
  const auto* a = static_cast<const float*>(operands[0]);
  const auto* b = static_cast<const float*>(operands[1]);
  int32_t small = 1;
  for (int64_t index = 0; index < count; ++index) {
    const float divisor = std::abs(b[index]);
    small &= static_cast<int32_t>((std::abs(a[index]) < 0x1p24F * divisor) & (divisor < 0x1p100F));
  }
  (small != 0 ? LoopOf<RemainderOfSmallQuotient> : LoopOf<Reals<float>::Fmod>)(operands, out,
                                                                               count);
}

// The angle of the point (x, y), for x, y >= 0, within 3e-7 relative.
LAMINA_INLINE Vec FirstQuadrantAngle(Vec y, Vec x) {
  constexpr float kQuarterTurn = std::numbers::pi_v<float> / 2;
  const Mask is_steep = Less(x, y);
  const Vec slope = Select(is_steep, x, y) / Select(is_steep, y, x);
  // Turning back by 45 degrees leaves a slope below 0.42, for which eight terms of the series do.
  const Mask turns = Less(Splat(std::numbers::sqrt2_v<float> - 1), slope);
  const Vec rest = Select(turns, (slope - Splat(1)) / (slope + Splat(1)), slope);
  const Vec series = Polynomial(rest * rest, -1 / 15.0f, 1 / 13.0f, -1 / 11.0f, 1 / 9.0f, -1 / 7.0f,
                                1 / 5.0f, -1 / 3.0f, 1.0f);
  const Vec angle = MulAdd(rest, series, Select(turns, Splat(kQuarterTurn / 2), Zero()));
  return Select(is_steep, Splat(kQuarterTurn) - angle, angle);
}

template <TypedStep kStep>
void AngleLoop(const void* const* operands, void* out, int64_t count) {
  MapFloats(static_cast<const float*>(operands[0]), static_cast<float*>(out), count, [](Vec x) {
    if (kStep == TypedStep::kAtan) return CopySign(FirstQuadrantAngle(Abs(x), Splat(1)), x);
    const Vec other_side = Sqrt((Splat(1) - x) * (Splat(1) + x));
    if (kStep == TypedStep::kAsin) return CopySign(FirstQuadrantAngle(Abs(x), other_side), x);
    const Vec angle = FirstQuadrantAngle(other_side, Abs(x));
    return Select(Less(x, Zero()), Splat(std::numbers::pi_v<float>) - angle, angle);
  });
}

// A float saturates, and NaN gives 0. No value out of range is converted, even to be dropped.
template <typename To, typename From>
LAMINA_INLINE To Converted(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<From> && sizeof(To) == 1) {
    const From number = Order<From>::IsNan(value) ? 0 : value;
    return static_cast<To>(
        static_cast<int32_t>(Order<From>::Clip(number, Limits::min(), Limits::max())));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    const bool is_high = value >= static_cast<From>(Limits::max());
    const bool is_low = value <= static_cast<From>(Limits::min());
    const auto whole = static_cast<To>(is_high | is_low | Order<From>::IsNan(value) ? 0 : value);
    return static_cast<To>(is_high ? Limits::max() : (is_low ? Limits::min() : whole));
  } else {
    return static_cast<To>(value);
  }
}

template <typename To>
LAMINA_INLINE To NumberOfTruth(Truth value) {
  return static_cast<To>((value + 255) >> 8);  // GCC would turn a comparison into a branch.
}

template <typename From>
LAMINA_INLINE Truth TruthOfNumber(From value) {
  return value != 0;
}

// Calls `find(T{})` with the C++ type of a number that models commonly cast to.
template <typename Find>
TypedLoop* ForCommonNumber(DType dtype, const Find& find) {
  if (dtype == DType::kFloat32) return find(float{});
  if (dtype == DType::kInt8) return find(int8_t{});
  if (dtype == DType::kUint8) return find(uint8_t{});
  if (dtype == DType::kInt32) return find(int32_t{});
  return dtype == DType::kInt64 ? find(int64_t{}) : nullptr;
}

void WidenHalves(const void* const* operands, void* out, int64_t count) {
  const auto* halves = static_cast<const uint16_t*>(operands[0]);
  auto* floats = static_cast<float*>(out);
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) Store(LoadCodes(halves + index), floats + index);
  for (; index < count; ++index) floats[index] = WidenHalf(halves[index]);
}

void NarrowToHalves(const void* const* operands, void* out, int64_t count) {
  const auto* floats = static_cast<const float*>(operands[0]);
  auto* halves = static_cast<uint16_t*>(out);
#if defined(LAMINA_SIMD_AVX512) || defined(LAMINA_SIMD_AVX2)
  for (; count >= kLanes; count -= kLanes, floats += kLanes, halves += kLanes) {
    asm("vcvtps2ph $0, %1, %0"
        : "=m"(*reinterpret_cast<uint16_t(*)[kLanes]>(halves))
        : "v"(Load(floats)));
  }
#endif
  const void* const rest[] = {floats};
  LoopOf<NarrowToHalf>(rest, halves, count);
}

TypedLoop* FindCast(DType from, DType to) {
  if (from == DType::kFloat32 && to == DType::kFloat16) return NarrowToHalves;
  if (from == DType::kFloat32 && to == DType::kFloat64) return LoopOf<Converted<double, float>>;
  if (to == DType::kFloat32) {
    if (from == DType::kFloat16) return WidenHalves;
    if (from == DType::kFloat64) return LoopOf<Converted<float, double>>;
    if (from == DType::kInt16) return LoopOf<Converted<float, int16_t>>;
  }
  if (from == DType::kBool) {
    return ForCommonNumber(to, []<typename To>(To) { return &LoopOf<NumberOfTruth<To>>; });
  }
  return ForCommonNumber(from, [to]<typename From>(From) {
    if (to == DType::kBool) return &LoopOf<TruthOfNumber<From>>;
    return ForCommonNumber(to, []<typename To>(To) { return &LoopOf<Converted<To, From>>; });
  });
}

template <typename Code>
struct Codes {
  // NaN gives the lowest code.
  static Code Quantize(float value, float scale, Code zero_point) {
    using Limits = std::numeric_limits<Code>;
    constexpr float kFar = 0x1p17f;       // Beyond every code, whatever the zero point.
    constexpr float kRounds = 0x1.8p23f;  // Floats of this size have no fraction.
    const float steps = value / scale;
    const float raised = steps > -kFar ? steps : -kFar;
    const float whole = ((raised < kFar ? raised : kFar) + kRounds) - kRounds;
    const int32_t code = static_cast<int32_t>(whole) + zero_point;
    return static_cast<Code>(Order<int32_t>::Clip(code, Limits::min(), Limits::max()));
  }
  static float Dequantize(Code code, float scale, Code zero_point) {
    if constexpr (sizeof(Code) < sizeof(int32_t)) {
      return static_cast<float>(code - zero_point) * scale;
    } else {
      // The difference may need 32 bits besides its sign.
      const uint32_t steps = static_cast<uint32_t>(code) - static_cast<uint32_t>(zero_point);
      const auto distance = static_cast<float>(code < zero_point ? -steps : steps);
      return (code < zero_point ? -distance : distance) * scale;
    }
  }

  static TypedLoop* Find(TypedStep step) {
    return step == TypedStep::kQuantize ? LoopOf<Quantize> : LoopOf<Dequantize>;
  }
};

TypedLoop* FindForCodes(TypedStep step, DType code, DType real) {
  if (real != DType::kFloat32) return nullptr;
  if (code == DType::kInt8) return Codes<int8_t>::Find(step);
  if (code == DType::kUint8) return Codes<uint8_t>::Find(step);
  if (code == DType::kInt16) return Codes<int16_t>::Find(step);
  if (code == DType::kUint16) return Codes<uint16_t>::Find(step);
  return code == DType::kInt32 ? LoopOf<Codes<int32_t>::Dequantize> : nullptr;
}

TypedLoop* FindSelect(int64_t size) {
  if (size == 1) return LoopOf<Bits<uint8_t>::Select>;
  if (size == 2) return LoopOf<Bits<uint16_t>::Select>;
  return size == 4 ? LoopOf<Bits<uint32_t>::Select> : LoopOf<Bits<uint64_t>::Select>;
}

template <typename T>
TypedLoop* FindForNumber(TypedStep step) {
  if (TypedLoop* loop = Order<T>::Find(step)) return loop;
  if constexpr (std::is_floating_point_v<T>) {
    return Reals<T>::Find(step);
  } else {
    return Bits<std::make_unsigned_t<T>>::Find(step);
  }
}

TypedLoop* FindLoop(TypedStep step, DType given, DType result) {
  if (step == TypedStep::kCast) return FindCast(given, result);
  if (step == TypedStep::kSelect) return FindSelect(ElementSize(result));
  if (step == TypedStep::kQuantize) return FindForCodes(step, result, given);
  if (step == TypedStep::kDequantize) return FindForCodes(step, given, result);
  switch (given) {
    case DType::kFloat32:
      if (step == TypedStep::kAtan) return AngleLoop<TypedStep::kAtan>;
      if (step == TypedStep::kAsin) return AngleLoop<TypedStep::kAsin>;
      if (step == TypedStep::kAcos) return AngleLoop<TypedStep::kAcos>;
      return step == TypedStep::kFmod ? RemainderLoop : FindForNumber<float>(step);
    case DType::kFloat64:
      if (step == TypedStep::kExp) return LoopOf<ExpOfDouble>;
      if (step == TypedStep::kTanh) return LoopOf<TanhOfDouble>;
      if (step == TypedStep::kSigmoid) return LoopOf<SigmoidOfDouble>;
      return FindForNumber<double>(step);
    case DType::kInt8:
      return FindForNumber<int8_t>(step);
    case DType::kUint8:
      return step == TypedStep::kDiv ? LoopOf<DivideBytes> : FindForNumber<uint8_t>(step);
    case DType::kInt32:
      return step == TypedStep::kDiv ? LoopOf<DivideInts> : FindForNumber<int32_t>(step);
    case DType::kInt64:
      return FindForNumber<int64_t>(step);
    case DType::kUint32:
      return Bits<uint32_t>::Find(step);
    case DType::kUint64:
      return Bits<uint64_t>::Find(step);
    case DType::kBool:
      return Logic::Find(step);
    default:
      return nullptr;
  }
}

template <typename T>
struct Folds {
  static void Sum(const void* const* operands, void* out, int64_t count) {
    using Wrapping = std::make_unsigned_t<T>;
    const auto* values = static_cast<const Wrapping*>(operands[0]);
    Wrapping total = 0;
    for (int64_t index = 0; index < count; ++index) total += values[index];
    *static_cast<Wrapping*>(out) = total;
  }

  // The least is the largest of the complements.
  template <T kFlip>
  static void Extreme(const void* const* operands, void* out, int64_t count) {
    const auto* values = static_cast<const T*>(operands[0]);
    T best = std::numeric_limits<T>::min();
    for (int64_t index = 0; index < count; ++index) {
      const T value = values[index] ^ kFlip;
      best = value > best ? value : best;
    }
    *static_cast<T*>(out) = best ^ kFlip;
  }

  static TypedLoop* Find(TypedStep step) {
    if (step == TypedStep::kMax) return Extreme<0>;
    if (step == TypedStep::kMin) return Extreme<static_cast<T>(-1)>;
    return step == TypedStep::kAdd ? Sum : nullptr;
  }
};

TypedLoop* FindFold(TypedStep step, DType dtype) {
  if (dtype == DType::kInt8) return Folds<int8_t>::Find(step);
  if (dtype == DType::kUint8) return Folds<uint8_t>::Find(step);
  if (dtype == DType::kInt32) return Folds<int32_t>::Find(step);
  return dtype == DType::kInt64 ? Folds<int64_t>::Find(step) : nullptr;
}

}  // namespace

const TypedRoutines kTypedRoutines = {.find = FindLoop, .find_fold = FindFold};

LAMINA_SIMD_END
