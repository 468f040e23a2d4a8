#pragma once

// Each instruction set's ways of multiplying a vector of columns by int8 inputs. A unit takes
// kGroups of a step's groups at a time:
//
//   Weights Load(step, group)            Those groups, for the columns at `step`.
//   Ints Add(sums, weights, inputs)      Adds their products with the 4 * kGroups `inputs`.
//   kMiddleCode                          BlockEngine::middle_code.

#include "kernels/cpu/blocks/panels_inl.h"
#include "kernels/cpu/simd/dot_units.h"

LAMINA_SIMD_BEGIN

template <int kBits>
LAMINA_INLINE Ints LoadGroup(const uint8_t* step, int group) {
  if constexpr (kBits == 8) return LoadAll<Ints>(step + group * kGroupBytes);
#if defined(LAMINA_SIMD_NEON)
  const auto pairs = LoadAll<Bytes>(step + group / 2 * kGroupBytes);
  return SameBits<Ints>(group % 2 == 0 ? pairs & 15 : pairs >> 4);
#else
  return (LoadAll<Ints>(step + group / 2 * kGroupBytes) >> (group % 2 * 4)) & 0x0F0F0F0F;
#endif
}

// For instructions that take signed bytes. Codes of 4 bits already are such bytes.
template <int kBits>
LAMINA_INLINE Ints LoadSignedGroup(const uint8_t* step, int group) {
  const Ints codes = LoadGroup<kBits>(step, group);
  return kBits == 8 ? SameBits<Ints>(SameBits<Bytes>(codes) ^ 0x80) : codes;
}

// Has the sums in a register at this point. Otherwise the compiler interleaves the rows of a tile,
// and runs out of registers.
LAMINA_INLINE void Settle([[maybe_unused]] Ints& sums) {
#if defined(LAMINA_SIMD_NEON)
  asm volatile("" : "+w"(sums));
#elif !defined(LAMINA_SIMD_PORTABLE)
  asm volatile("" : "+v"(sums));
#endif
}

LAMINA_INLINE Ints SplatFourInputs(const int8_t* inputs) {
  return Ints{} + LoadAll<int32_t>(inputs);
}

// What the units that take a whole step of signed bytes share.
template <int kBits>
struct WholeStepUnit {
  static constexpr int kGroups = kStepGroups;
  static constexpr int kMiddleCode = kBits == 4 ? 8 : 0;
  struct Weights {
    Ints groups[kStepGroups];
  };

  static LAMINA_INLINE Weights Load(const uint8_t* step, int /*group*/) {
    return {{LoadSignedGroup<kBits>(step, 0), LoadSignedGroup<kBits>(step, 1),
             LoadSignedGroup<kBits>(step, 2), LoadSignedGroup<kBits>(step, 3)}};
  }
};

#if defined(LAMINA_SIMD_AVX512) || defined(LAMINA_SIMD_AVX2)

template <int kBits>
struct VnniBlockUnit {
  static constexpr int kGroups = 1;
  static constexpr int kMiddleCode = 1 << (kBits - 1);
  using Weights = Ints;

  static LAMINA_INLINE Weights Load(const uint8_t* step, int group) {
    return LoadGroup<kBits>(step, group);
  }
  static LAMINA_INLINE Ints Add(Ints sums, Weights weights, const int8_t* inputs) {
    return VnniUnit::Accumulate(sums, weights, SplatFourInputs(inputs));
  }
};

using PairSums = int16_t __attribute__((vector_size(kByteLanes)));

#if defined(LAMINA_SIMD_AVX512)
using Register = __m512i;
#define LAMINA_X86(name) _mm512_##name
#else
using Register = __m256i;
#define LAMINA_X86(name) _mm256_##name
#endif

LAMINA_INLINE PairSums MultiplyPairs(Ints unsigned_bytes, Ints signed_bytes) {
  return SameBits<PairSums>(LAMINA_X86(maddubs_epi16)(SameBits<Register>(unsigned_bytes),
                                                      SameBits<Register>(signed_bytes)));
}

LAMINA_INLINE Ints AddPairSums(Ints sums, PairSums pairs) {
  const Register ones = LAMINA_X86(set1_epi16)(1);
  return sums + SameBits<Ints>(LAMINA_X86(madd_epi16)(SameBits<Register>(pairs), ones));
}

template <int kBits>
struct PairBlockUnit;

// Eight products of a nibble and a byte fit 16 bits.
template <>
struct PairBlockUnit<4> : WholeStepUnit<4> {
  static LAMINA_INLINE Ints Add(Ints sums, const Weights& weights, const int8_t* inputs) {
    PairSums pairs = MultiplyPairs(weights.groups[0], SplatFourInputs(inputs));
    LAMINA_UNROLL for (int group = 1; group < kStepGroups; ++group) {
      pairs += MultiplyPairs(weights.groups[group], SplatFourInputs(inputs + 4 * group));
    }
    return AddPairSums(sums, pairs);
  }
};

// The weights' signs move to the inputs, which are never -128. Two products then cannot saturate.
template <>
struct PairBlockUnit<8> {
  static constexpr int kGroups = 1;
  static constexpr int kMiddleCode = 0;
  struct Weights {
    Ints magnitudes;
#if defined(LAMINA_SIMD_AVX512)
    __mmask64 signs;
#else
    Ints signs;
#endif
  };

  static LAMINA_INLINE Weights Load(const uint8_t* step, int group) {
    const auto codes = SameBits<Register>(LoadSignedGroup<8>(step, group));
#if defined(LAMINA_SIMD_AVX512)
    return {SameBits<Ints>(_mm512_abs_epi8(codes)), _mm512_movepi8_mask(codes)};
#else
    return {SameBits<Ints>(_mm256_abs_epi8(codes)), SameBits<Ints>(codes)};
#endif
  }
  static LAMINA_INLINE Ints Add(Ints sums, const Weights& weights, const int8_t* inputs) {
    auto x = SameBits<Register>(SplatFourInputs(inputs));
#if defined(LAMINA_SIMD_AVX512)
    x = _mm512_mask_sub_epi8(x, weights.signs, _mm512_setzero_si512(), x);
#else
    x = _mm256_sign_epi8(x, SameBits<Register>(weights.signs));
#endif
    return AddPairSums(sums, MultiplyPairs(weights.magnitudes, SameBits<Ints>(x)));
  }
};

#undef LAMINA_X86

#elif defined(LAMINA_SIMD_NEON)

template <int kBits>
struct SdotBlockUnit : WholeStepUnit<kBits> {
  using Weights = typename WholeStepUnit<kBits>::Weights;

  template <int kGroup>
  static LAMINA_INLINE Ints AddGroup(Ints sums, const Weights& weights, Ints inputs) {
    asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.4b[%3]"
        : "+w"(sums)
        : "w"(weights.groups[kGroup]), "w"(inputs), "i"(kGroup));
    return sums;
  }
  static LAMINA_INLINE Ints Add(Ints sums, const Weights& weights, const int8_t* inputs) {
    const auto x = LoadAll<Ints>(inputs);
    sums = AddGroup<1>(AddGroup<0>(sums, weights, x), weights, x);
    return AddGroup<3>(AddGroup<2>(sums, weights, x), weights, x);
  }
};

// Sixteen bits hold two products of bytes, or eight of a nibble and a byte.
template <int kBits>
struct WideningBlockUnit : WholeStepUnit<kBits> {
  using Weights = typename WholeStepUnit<kBits>::Weights;
  struct Products {
    int16x8_t low;  // Four lanes for each of two columns.
    int16x8_t high;
  };

  static LAMINA_INLINE Products Multiply(const Weights& weights, const int8_t* inputs, int begin,
                                         int end) {
    Products products;
    LAMINA_UNROLL for (int group = begin; group < end; ++group) {
      const auto w = SameBits<int8x16_t>(weights.groups[group]);
      const auto x = SameBits<int8x16_t>(SplatFourInputs(inputs + 4 * group));
      products = group == begin
                     ? Products{vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x)}
                     : Products{vmlal_s8(products.low, vget_low_s8(w), vget_low_s8(x)),
                                vmlal_high_s8(products.high, w, x)};
    }
    return products;
  }
  static LAMINA_INLINE Ints Add(Ints sums, const Weights& weights, const int8_t* inputs) {
    if constexpr (kBits == 4) {
      const Products all = Multiply(weights, inputs, 0, 4);
      sums = vpadalq_s16(sums, vpaddq_s16(all.low, all.high));
    } else {
      const Products first = Multiply(weights, inputs, 0, 2);
      const Products last = Multiply(weights, inputs, 2, 4);
      sums += vpaddq_s32(vpadalq_s16(vpaddlq_s16(first.low), last.low),
                         vpadalq_s16(vpaddlq_s16(first.high), last.high));
    }
    return sums;
  }
};

#else

template <int kBits>
struct PortableBlockUnit : WholeStepUnit<kBits> {
  using Weights = typename WholeStepUnit<kBits>::Weights;

  static LAMINA_INLINE Ints Add(Ints sums, const Weights& weights, const int8_t* inputs) {
    for (int group = 0; group < kStepGroups; ++group) {
      sums = PortableUnit::Accumulate(sums, SplatFourInputs(inputs + 4 * group),
                                      weights.groups[group]);
    }
    return sums;
  }
};

#endif

LAMINA_SIMD_END
