#pragma once

#include "kernels/cpu/simd/dispatch.h"
#include "lamina/tensor.h"

// Loops over arrays of any common type, which the compiler vectorises. Each computes what its
// operator's reference kernel does, bit for bit unless it is a float function.
namespace lamina::cpu {

enum class TypedStep : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,  // No integer divisor may be 0.
  kMin,
  kMax,
  kClip,
  kAbs,
  kNeg,
  kSign,
  kRelu,
  kSqrt,
  kPow,
  kFmod,
  kAtan,
  kAsin,
  kAcos,
  kExp,  // These three are for float64.
  kTanh,
  kSigmoid,
  kThreshold,
  kEqual,
  kLess,
  kAtMost,
  kGreater,
  kAtLeast,
  kIsNan,
  kIsInf,
  kAnd,
  kOr,
  kXor,
  kNot,
  kShiftLeft,
  kShiftRight,
  kSelect,
  kCast,
  kQuantize,  // These two take a scale and a zero point after the values.
  kDequantize,
};

inline constexpr int kMostTypedOperands = 3;

// `out` may be one of the operands, if their elements have one size.
using TypedLoop = void(const void* const* operands, void* out, int64_t count);

struct TypedRoutines {
  // By the types of the first operand and the result. Null if there is no such loop, which is the
  // same for every instruction set.
  TypedLoop* (*find)(TypedStep step, DType given, DType result);
  // The same for a loop that folds its one operand into a single result. Only integers have them.
  TypedLoop* (*find_fold)(TypedStep step, DType dtype);
};
LAMINA_DECLARE_SIMD(TypedRoutines)

inline TypedLoop* FindTypedLoop(TypedStep step, DType dtype, Target isa = Target::kGeneric) {
  return SelectTypedRoutines(isa).find(step, dtype, dtype);
}

inline void Combine(TypedLoop* loop, const void* a, const void* b, void* out, int64_t count) {
  const void* const operands[] = {a, b};
  loop(operands, out, count);
}

}  // namespace lamina::cpu
