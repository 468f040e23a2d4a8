#include "kernels/cpu/quantized/dot.h"
#include "kernels/cpu/simd/peak.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN
namespace {

// Enough independent sums to hide the latency of four multipliers, where the registers allow.
constexpr int kPeakSums = kRegisters * 3 / 4;

void KeepPeakResult(Vec value) {
  const volatile float kept = SumOfLanes(value);
  static_cast<void>(kept);
}

// Applies `step` to each sum in turn, and returns the number of steps.
template <typename Step>
LAMINA_INLINE double RepeatPeakStep(int64_t steps, const Step& step) {
  const volatile float unknown = 0.5F;
  const Vec factor = Splat(unknown);
  Vec sums[kPeakSums];
  for (Vec& sum : sums) sum = Splat(unknown);
  const int64_t rounds = steps / kPeakSums;
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (int i = 0; i < kPeakSums; ++i) sums[i] = step(sums[i], factor);
  }
  Vec total = Zero();
#pragma GCC unroll 24
  for (int i = 0; i < kPeakSums; ++i) total += sums[i];
  KeepPeakResult(total);
  return static_cast<double>(rounds * kPeakSums);
}

double PeakFloat(int64_t instructions) {
  const auto step = [](Vec sum, Vec factor) { return MulAdd(sum, factor, factor); };
  return 2 * kLanes * RepeatPeakStep(instructions, step);
}

// In assembly, because these instructions lie beyond the set that the file is compiled for. A dot
// product instruction does four multiply-adds in each lane, and its stand-ins do two.
double PeakInt8(int64_t instructions) {
#if defined(LAMINA_SIMD_AVX512)
  if (HasAvx512Vnni()) {
    return 8 * kLanes * RepeatPeakStep(instructions, [](Vec sum, Vec factor) {
             asm volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(factor));
             return sum;
           });
  }
#elif defined(LAMINA_SIMD_AVX2)
  if (HasAvxVnni()) {
    return 8 * kLanes * RepeatPeakStep(instructions, [](Vec sum, Vec factor) {
             asm volatile("%{vex%} vpdpbusd %1, %1, %0" : "+x"(sum) : "x"(factor));
             return sum;
           });
  }
#elif defined(LAMINA_SIMD_NEON)
  if (HasArmDotProduct()) {
    return 8 * kLanes * RepeatPeakStep(instructions, [](Vec sum, Vec factor) {
             asm volatile(".arch armv8.2-a+crypto+dotprod\nsdot %0.4s, %1.16b, %1.16b"
                          : "+w"(sum)
                          : "w"(factor));
             return sum;
           });
  }
#endif
#if defined(LAMINA_SIMD_PORTABLE)
  // Compilers find pmaddwd and its like, which do twice the work of a float multiplication.
  return 2 * PeakFloat(instructions);
#else
  return 4 * kLanes * RepeatPeakStep(instructions, [](Vec sum, Vec factor) {
#if defined(LAMINA_SIMD_NEON)
           asm volatile("smlal %0.8h, %1.8b, %1.8b" : "+w"(sum) : "w"(factor));
#else
           asm volatile("vpmaddwd %1, %0, %0" : "+v"(sum) : "v"(factor));
#endif
           return sum;
         });
#endif
}

constexpr int kPeakStride = 8 * kLanes;

void PeakRead(float* data, int64_t count) {
  Vec sums[8] = {};
  for (int64_t at = 0; at < count; at += kPeakStride) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) sums[i] += Load(data + at + i * kLanes);
  }
  KeepPeakResult(sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7]);
}

// As dense in loads as a core allows, so it feels whatever else shares the core.
void PeakLoads(int64_t instructions) {
  using Register = float __attribute__((vector_size(kLanes * sizeof(float))));
  volatile Register cached[8] = {};
  for (int64_t done = 0; done < instructions; done += 8) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      [[maybe_unused]] const Register loaded = cached[i];
    }
  }
}

// Stores `value(at)` at each vector of `out`.
template <typename Value>
LAMINA_INLINE void PeakStore(float* out, int64_t count, const Value& value) {
  for (int64_t at = 0; at < count; at += kPeakStride) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) Store(value(at + i * kLanes), out + at + i * kLanes);
  }
}

void PeakWrite(float* data, int64_t count) {
  PeakStore(data, count, [](int64_t) { return Splat(1); });
}

void PeakUpdate(float* data, int64_t count) {
  PeakStore(data, count / 2, [data](int64_t at) { return Neg(Load(data + at)); });
}

// Three reads for each write, one of them in place, which keeps every port of the cache busy.
void PeakCombine(float* data, int64_t count) {
  const int64_t part = count / 4;
  PeakStore(data, part, [data, part](int64_t at) {
    return Min(Load(data + at), Max(Load(data + part + at), Load(data + 2 * part + at)));
  });
}

}  // namespace

const PeakRoutines kPeakRoutines = {.float_arithmetic = PeakFloat,
                                    .int8_arithmetic = PeakInt8,
                                    .loads = PeakLoads,
                                    .traffic = {PeakWrite, PeakRead, PeakUpdate, PeakCombine}};

LAMINA_SIMD_END
