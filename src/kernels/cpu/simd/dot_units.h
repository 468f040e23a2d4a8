#pragma once

// Each instruction set's ways of adding four products to the sums of kColumns output channels.
// The optional instructions are written in assembly, so that enabling them for the compiler cannot
// leak them into other code.

#include "kernels/cpu/quantized/dot.h"
#include "kernels/cpu/simd/lanes.h"

LAMINA_SIMD_BEGIN

// What the units that work on whole vectors of bytes share.
struct ByteUnit {
  using Sums = Ints;
  using Operand = Ints;
  using Weights = Ints;
  static constexpr int kColumns = kIntLanes;
  static constexpr int kInputBytes = 4;
  static constexpr int kTileVectors = kRegisters / 8;  // Six rows of these fill three quarters.
  static constexpr int kLinesPerPass = 1;
  static constexpr int kRowsAhead = 0;  // How early inputs are loaded, for cores that run in order.

  static LAMINA_INLINE Weights LoadWeights(const int8_t* from) { return LoadAll<Ints>(from); }
  static LAMINA_INLINE Operand LoadInputs(const uint8_t* from) {
    return Ints{} + LoadAll<int32_t>(from);
  }
  static LAMINA_INLINE void Store(Sums sums, int32_t* to) { StoreAll(sums, to); }
};

#if defined(LAMINA_SIMD_AVX512) || defined(LAMINA_SIMD_AVX2)

struct VnniUnit : ByteUnit {
  static LAMINA_INLINE Sums Accumulate(Sums sums, Operand inputs, Operand weights) {
#if defined(LAMINA_SIMD_AVX512)
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
#endif
    return sums;
  }
};

#endif
#if defined(LAMINA_SIMD_AVX2)

// vpmaddubsw would be faster, but it saturates. Each channel has two lanes until the end: 0 1 4 5
// are in one vector and 2 3 6 7 in the other, so that nothing moves between 128-bit halves.
struct WordUnit {
  struct Sums {
    Ints low;
    Ints high;
  };
  using Operand = Ints;
  using Weights = Sums;
  static constexpr int kColumns = 8;
  static constexpr int kInputBytes = 8;
  static constexpr int kTileVectors = 1;
  static constexpr int kLinesPerPass = 2;
  static constexpr int kRowsAhead = 0;

  static LAMINA_INLINE Weights LoadWeights(const int8_t* from) {
    const auto bytes = LoadAll<__m256i>(from);
    const __m256i signs = _mm256_cmpgt_epi8(_mm256_setzero_si256(), bytes);
    return {SameBits<Ints>(_mm256_unpacklo_epi8(bytes, signs)),
            SameBits<Ints>(_mm256_unpackhi_epi8(bytes, signs))};
  }
  static LAMINA_INLINE Operand LoadInputs(const uint8_t* from) {
    return SameBits<Ints>(_mm256_set1_epi64x(LoadAll<int64_t>(from)));
  }
  // As one statement, or the compiler does all the multiplications first and runs out of registers.
  // Zen 3 issues this order faster than one that alternates.
  static LAMINA_INLINE Sums Accumulate(Sums sums, Operand inputs, Weights weights) {
    Ints products;
    asm("vpmaddwd %4, %2, %3\n\tvpmaddwd %5, %2, %2\n\tvpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
        : "+&x"(sums.low), "+&x"(sums.high), "+&x"(inputs), "=&x"(products)
        : "x"(weights.low), "x"(weights.high));
    return sums;
  }
  // vphaddd would do, but it is microcoded on AMD cores.
  static LAMINA_INLINE void Store(Sums sums, int32_t* to) {
    const auto low = SameBits<__m256>(sums.low);
    const auto high = SameBits<__m256>(sums.high);
    StoreAll(SameBits<WrappingInts>(_mm256_shuffle_ps(low, high, 0x88)) +
                 SameBits<WrappingInts>(_mm256_shuffle_ps(low, high, 0xDD)),
             to);
  }
};

#elif defined(LAMINA_SIMD_NEON)

// It multiplies by a lane, which spares spreading the inputs over a register. The statements are
// volatile because GCC would otherwise load every row's inputs first, and spill sums to make room.
struct SdotUnit : ByteUnit {
  static constexpr int kRowsAhead = 2;

  static LAMINA_INLINE Operand LoadInputs(const uint8_t* from) {
    Operand inputs;
    asm volatile("ldr %s0, %1" : "=w"(inputs) : "m"(*reinterpret_cast<const uint8_t(*)[4]>(from)));
    return inputs;
  }
  static LAMINA_INLINE Sums Accumulate(Sums sums, Operand inputs, Operand weights) {
    asm volatile(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %2.16b, %1.4b[0]"
                 : "+w"(sums)
                 : "w"(inputs), "w"(weights));
    return sums;
  }
};

// One product fits in 16 bits, and pairs are added in 32. Each channel has two lanes until the end.
struct WideningUnit : ByteUnit {
  struct Sums {
    int32x4_t low;
    int32x4_t high;
  };
  static constexpr int kTileVectors = 2;

  static LAMINA_INLINE Sums Accumulate(Sums sums, Operand inputs, Operand weights) {
    const auto x = SameBits<int8x16_t>(inputs);
    const auto w = SameBits<int8x16_t>(weights);
    return {vpadalq_s16(sums.low, vmull_s8(vget_low_s8(x), vget_low_s8(w))),
            vpadalq_s16(sums.high, vmull_high_s8(x, w))};
  }
  static LAMINA_INLINE void Store(Sums sums, int32_t* to) {
    vst1q_s32(to, vpaddq_s32(sums.low, sums.high));
  }
};

#elif defined(LAMINA_SIMD_PORTABLE)

// Multiplies in 16 bits, which every vector unit can do, and where one product fits.
struct PortableUnit : ByteUnit {
  using Words = int16_t __attribute__((vector_size(kByteLanes)));
  using WrappingWords = uint16_t __attribute__((vector_size(kByteLanes)));

  static LAMINA_INLINE Words OddBytes(Ints bytes) { return SameBits<Words>(bytes) >> 8; }
  static LAMINA_INLINE Words EvenBytes(Ints bytes) {
    return SameBits<Words>(SameBits<WrappingWords>(bytes) << 8) >> 8;
  }
  static LAMINA_INLINE Ints AddPairs(Words words) {
    return (SameBits<Ints>(words) >> 16) +
           (SameBits<Ints>(SameBits<WrappingInts>(words) << 16) >> 16);
  }
  static LAMINA_INLINE Sums Accumulate(Sums sums, Operand inputs, Operand weights) {
    return sums + AddPairs(EvenBytes(inputs) * EvenBytes(weights)) +
           AddPairs(OddBytes(inputs) * OddBytes(weights));
  }
};

#endif

LAMINA_SIMD_END
