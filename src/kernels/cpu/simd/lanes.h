#pragma once

// Vectors of bytes, integers and floats, for the *_simd.cc files of this folder. A `count` is the
// number of elements that exist from the address on: no other is touched.

#include <cstring>

#include "kernels/cpu/quantized/encoding.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN

inline constexpr int kIntLanes = kLanes;
inline constexpr int kByteLanes = 4 * kIntLanes;

using Reals = float __attribute__((vector_size(kByteLanes)));
using Ints = int32_t __attribute__((vector_size(kByteLanes)));
using WrappingInts = uint32_t __attribute__((vector_size(kByteLanes)));
using Bytes = uint8_t __attribute__((vector_size(kByteLanes)));
using LaneBytes = uint8_t __attribute__((vector_size(kIntLanes)));  // One for each integer.

template <typename To, typename From>
LAMINA_INLINE To SameBits(From from) {
  return __builtin_bit_cast(To, from);
}

template <typename Vector, typename T>
LAMINA_INLINE Vector LoadAll(const T* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

template <typename Vector, typename T>
LAMINA_INLINE void StoreAll(Vector vector, T* to) {
  std::memcpy(to, &vector, sizeof(vector));
}

// Lanes past `count` read 0.
template <typename Vector, typename T>
LAMINA_INLINE Vector LoadSome(const T* from, int64_t count) {
  const size_t size = count * sizeof(T);
  if (size >= sizeof(Vector)) [[likely]]
    return LoadAll<Vector>(from);
#if defined(LAMINA_SIMD_AVX512)
  const uint64_t mask = (uint64_t{1} << size) - 1;
  if constexpr (sizeof(Vector) == 16) {
    return SameBits<Vector>(_mm_maskz_loadu_epi8(mask, from));
  } else {
    return SameBits<Vector>(_mm512_maskz_loadu_epi8(mask, from));
  }
#else
  Vector vector{};
  std::memcpy(&vector, from, size);
  return vector;
#endif
}

template <typename Vector, typename T>
LAMINA_INLINE void StoreSome(Vector vector, T* to, int64_t count) {
  const size_t size = count * sizeof(T);
  if (size >= sizeof(Vector)) [[likely]]
    return StoreAll(vector, to);
#if defined(LAMINA_SIMD_AVX512)
  const uint64_t mask = (uint64_t{1} << size) - 1;
  if constexpr (sizeof(Vector) == 16) {
    _mm_mask_storeu_epi8(to, mask, SameBits<__m128i>(vector));
  } else {
    _mm512_mask_storeu_epi8(to, mask, SameBits<__m512i>(vector));
  }
#else
  const Vector copy = vector;  // Keeps `vector` itself in a register on the usual path.
  std::memcpy(to, &copy, size);
#endif
}

#if defined(LAMINA_SIMD_AVX512)

// The masked forms spare a false warning from GCC 12 about the others' undefined operand.
LAMINA_INLINE Ints Widen(LaneBytes bytes) {
  return SameBits<Ints>(_mm512_maskz_cvtepu8_epi32(0xFFFF, SameBits<__m128i>(bytes)));
}
LAMINA_INLINE LaneBytes LowBytes(Ints ints) {
  return SameBits<LaneBytes>(_mm512_maskz_cvtepi32_epi8(0xFFFF, SameBits<__m512i>(ints)));
}
LAMINA_INLINE Ints RoundWithin(Reals x, Reals low, Reals high) {
  const Reals clamped = _mm512_maskz_min_ps(0xFFFF, _mm512_maskz_max_ps(0xFFFF, x, low), high);
  return SameBits<Ints>(_mm512_maskz_cvtps_epi32(0xFFFF, clamped));
}

#elif defined(LAMINA_SIMD_AVX2)

LAMINA_INLINE Ints Widen(LaneBytes bytes) {
  return SameBits<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(SameBits<int64_t>(bytes))));
}
LAMINA_INLINE LaneBytes LowBytes(Ints ints) {
  const __m256i halves =
      _mm256_shuffle_epi8(SameBits<__m256i>(ints), _mm256_set1_epi32(0x0C080400));
  const __m128i joined =
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
  return SameBits<LaneBytes>(_mm_cvtsi128_si64(joined));
}
LAMINA_INLINE Ints RoundWithin(Reals x, Reals low, Reals high) {
  return SameBits<Ints>(_mm256_cvtps_epi32(_mm256_min_ps(_mm256_max_ps(x, low), high)));
}

#elif defined(LAMINA_SIMD_NEON)

LAMINA_INLINE Ints Widen(LaneBytes bytes) {
  const uint8x8_t twice = vreinterpret_u8_u32(vdup_n_u32(SameBits<uint32_t>(bytes)));
  return SameBits<Ints>(vmovl_u16(vget_low_u16(vmovl_u8(twice))));
}
LAMINA_INLINE LaneBytes LowBytes(Ints ints) {
  const uint8x16_t picked =
      vqtbl1q_u8(SameBits<uint8x16_t>(ints), SameBits<uint8x16_t>(vdupq_n_u32(0x0C080400)));
  return SameBits<LaneBytes>(vgetq_lane_u32(SameBits<uint32x4_t>(picked), 0));
}
LAMINA_INLINE Ints RoundWithin(Reals x, Reals low, Reals high) {
  return vcvtnq_s32_f32(vminq_f32(vbslq_f32(vcgtq_f32(x, low), x, low), high));
}

#else

LAMINA_INLINE Ints Widen(LaneBytes bytes) { return __builtin_convertvector(bytes, Ints); }
LAMINA_INLINE LaneBytes LowBytes(Ints ints) { return __builtin_convertvector(ints, LaneBytes); }
LAMINA_INLINE Ints RoundWithin(Reals x, Reals low, Reals high) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves no bits for a fraction.
  x = x > low ? x : low;
  x = x < high ? x : high;
  return __builtin_convertvector(x + kRounder - kRounder, Ints);
}

#endif

LAMINA_INLINE Reals ToReals(Ints ints) { return __builtin_convertvector(ints, Reals); }
LAMINA_INLINE Reals AllReals(float value) { return value - Reals{}; }

LAMINA_INLINE Ints LoadSignedBytes(const int8_t* from, int64_t count) {
  return (Widen(LoadSome<LaneBytes>(from, count)) ^ 0x80) - 0x80;
}

// Reads bytes as numbers of steps from their zero point.
class LaneDecoder {
 public:
  LAMINA_INLINE explicit LaneDecoder(const ByteDecoding& decoding)
      : flip_(SameBits<Ints>(AllReals(kBase)) | decoding.flip),
        zero_point_(AllReals(kBase + static_cast<float>(decoding.zero_point))) {}

  LAMINA_INLINE Reals Steps(const uint8_t* from, int64_t count) const {
    return SameBits<Reals>(Widen(LoadSome<LaneBytes>(from, count)) ^ flip_) - zero_point_;
  }

 private:
  // A byte in the low bits of this float adds its value, which spares a conversion.
  static constexpr float kBase = 0x1p23F;

  Ints flip_;
  Reals zero_point_;
};

// Writes numbers of steps as bytes. NaN gives the lowest.
class LaneEncoder {
 public:
  LAMINA_INLINE explicit LaneEncoder(const ByteEncoding& encoding)
      : low_(AllReals(std::min(encoding.low, encoding.high))),
        high_(AllReals(encoding.high)),
        zero_point_(Ints{} + encoding.zero_point) {
#if defined(LAMINA_SIMD_AVX2)
    const int lift = static_cast<int>(low_[0]) + 128;
    lift_ = _mm256_set1_epi16(static_cast<int16_t>(lift));
    lifted_zero_point_ = _mm256_set1_epi8(static_cast<char>(lift + encoding.zero_point));
#endif
  }

  LAMINA_INLINE void Store(Reals steps, uint8_t* to, int64_t count) const {
    StoreSome(LowBytes(RoundWithin(steps, low_, high_) + zero_point_), to, count);
  }

  // Stores up to four whole vectors, `pitch` bytes apart.
  template <int kCount>
  LAMINA_INLINE void StoreWhole(const Reals* steps, uint8_t* to, int64_t pitch) const {
#if defined(LAMINA_SIMD_AVX2)
    // They share their narrowing. The lowest step is moved to -128, where that saturates anyway.
    __m256i rounded[4];
    LAMINA_UNROLL for (int index = 0; index < 4; ++index) {
      rounded[index] = _mm256_cvtps_epi32(_mm256_min_ps(high_, steps[index % kCount]));
    }
    const __m256i first_two = _mm256_subs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]), lift_);
    const __m256i last_two = _mm256_subs_epi16(_mm256_packs_epi32(rounded[2], rounded[3]), lift_);
    const __m256i bytes = _mm256_permutevar8x32_epi32(
        _mm256_add_epi8(_mm256_packs_epi16(first_two, last_two), lifted_zero_point_),
        _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    if (kCount == 4 && pitch == kIntLanes) return StoreAll(bytes, to);
    LAMINA_UNROLL for (int index = 0; index < kCount; ++index) {
      StoreAll(SameBits<__m256d>(bytes)[index], to + index * pitch);
    }
#else
    LAMINA_UNROLL for (int index = 0; index < kCount; ++index) {
      Store(steps[index], to + index * pitch, kIntLanes);
    }
#endif
  }

 private:
  Reals low_;
  Reals high_;
  Ints zero_point_;
#if defined(LAMINA_SIMD_AVX2)
  __m256i lift_;
  __m256i lifted_zero_point_;
#endif
};

// Makes and stores the results of one vector of a layer's channels, all but a real activation.
class ChannelWriter {
 public:
  LAMINA_INLINE ChannelWriter(const LayerFinish& finish, int64_t channel, int64_t count)
      : encoder_(finish.encoding),
        factors_(LoadSome<Reals>(finish.weight_scales + channel, count) *
                 (finish.input.scale / finish.encoding.scale)),
        offsets_(finish.bias == nullptr
                     ? Reals{}
                     : LoadSome<Reals>(finish.bias + channel, count) / finish.encoding.scale),
        output_(finish.output),
        output_pitch_(finish.output_pitch),
        residual_(finish.residual),
        residual_pitch_(finish.residual_pitch),
        channel_(channel),
        count_(count) {}

  // Real values, or steps of a quantised result.
  LAMINA_INLINE Reals Scale(Reals sums) const { return sums * factors_ + offsets_; }

  template <bool kReal>
  LAMINA_INLINE void Write(Reals sums, int64_t pixel) const {
    Reals values = Scale(sums);
    const int64_t index = pixel * output_pitch_ + channel_;
    if constexpr (kReal) {
      if (residual_ != nullptr) {
        values += LoadSome<Reals>(residual_ + pixel * residual_pitch_ + channel_, count_);
      }
      StoreSome(values, static_cast<float*>(output_) + index, count_);
    } else {
      encoder_.Store(values, static_cast<uint8_t*>(output_) + index, count_);
    }
  }

  // The same for consecutive pixels.
  template <bool kReal, int kPixels>
  LAMINA_INLINE void WriteRun(const Reals (&sums)[kPixels], int64_t pixel) const {
    if (kReal || count_ < kIntLanes) {
      LAMINA_UNROLL for (int index = 0; index < kPixels; ++index) {
        Write<kReal>(sums[index], pixel + index);
      }
      return;
    }
    Reals steps[kPixels];
    LAMINA_UNROLL for (int index = 0; index < kPixels; ++index) steps[index] = Scale(sums[index]);
    uint8_t* to = static_cast<uint8_t*>(output_) + pixel * output_pitch_ + channel_;
    constexpr int kFours = kPixels / 4 * 4;
    LAMINA_UNROLL for (int index = 0; index < kFours; index += 4) {
      encoder_.StoreWhole<4>(steps + index, to + index * output_pitch_, output_pitch_);
    }
    if constexpr (kPixels > kFours) {
      encoder_.StoreWhole<kPixels - kFours>(steps + kFours, to + kFours * output_pitch_,
                                            output_pitch_);
    }
  }

 private:
  // These are copies, since a store of bytes could alias the originals and force them to be reread.
  LaneEncoder encoder_;
  Reals factors_;
  Reals offsets_;
  void* output_;
  int64_t output_pitch_;
  const float* residual_;
  int64_t residual_pitch_;
  int64_t channel_;
  int64_t count_;
};

LAMINA_SIMD_END
