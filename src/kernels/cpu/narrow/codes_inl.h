#pragma once

// Loads vectors of weights from their codes, for *_simd.cc files.

#include <type_traits>

#include "kernels/cpu/narrow/matrix.h"
#include "kernels/cpu/simd/half_bits.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN

using HalfBits = uint16_t;

template <typename Code>
LAMINA_INLINE Vec LoadCodes(const Code* from) {
  if constexpr (std::is_same_v<Code, float>) {
    return Load(from);
#if defined(LAMINA_SIMD_PORTABLE)
  } else {
    float lanes[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      if constexpr (std::is_same_v<Code, HalfBits>) {
        lanes[lane] = WidenHalf(from[lane]);
      } else if constexpr (std::is_same_v<Code, BFloat16>) {
        lanes[lane] = ToFloat(from[lane]);
      } else {
        lanes[lane] = from[lane];
      }
    }
    return Load(lanes);
#else
  } else if constexpr (std::is_same_v<Code, HalfBits>) {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, FloatTag>(), from).raw;
#if defined(LAMINA_SIMD_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(bits));
#else
    // Highway's own takes infinities and NaNs for numbers.
    Vec widened;
    asm("vcvtph2ps %1, %0" : "=v"(widened) : "v"(bits));
    return widened;
#endif
  } else if constexpr (std::is_same_v<Code, BFloat16>) {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, FloatTag>(), &from->bits);
    return hn::BitCast(FloatTag(), hn::ShiftLeft<16>(hn::PromoteTo(IntTag(), bits))).raw;
  } else {
    const auto codes = hn::LoadU(hn::Rebind<Code, FloatTag>(), from);
    return hn::ConvertTo(FloatTag(), hn::PromoteTo(IntTag(), codes)).raw;
#endif
  }
}

// Out of line, since it is rare and unrolled loops would repeat it.
template <typename Code>
[[gnu::noinline, gnu::cold]] void PadCodes(const Code* from, int64_t count, Code* padded) {
  for (int lane = 0; lane < kLanes; ++lane) padded[lane] = lane < count ? from[lane] : Code{};
}

// As LoadFirst.
template <typename Code>
LAMINA_INLINE Vec LoadFirstCodes(const Code* from, int64_t count) {
  Code padded[kLanes];
  if (count < kLanes) [[unlikely]] {
    PadCodes(from, count, padded);
    from = padded;
  }
  return LoadCodes(from);
}

// The scales and zero points of a vector. Without kShifts there are no zero points.
template <bool kShifts>
struct Decoder {
  Vec scales;
  Vec zero_points;

  // For `count` lanes from scale `first` on. The other lanes decode to zero.
  [[gnu::noinline]] static Decoder OfLanes(const Codes& codes, int64_t first, int64_t count) {
    count = std::max<int64_t>(count, 0);
    if (!codes.scales_vary) {
      Decoder same = OfAll(codes, 0);
      same.scales = Select(FirstLanes(count), same.scales, Zero());
      return same;
    }
    return {codes.scales != nullptr ? LoadFirst(codes.scales + first, count) : Splat(1),
            kShifts && codes.zero_points != nullptr ? LoadFirst(codes.zero_points + first, count)
                                                    : Zero()};
  }

  // With scale `index` in every lane.
  static LAMINA_INLINE Decoder OfAll(const Codes& codes, int64_t index) {
    if (!codes.scales_vary) index = 0;
    return {Splat(codes.scales != nullptr ? codes.scales[index] : 1),
            Splat(kShifts && codes.zero_points != nullptr ? codes.zero_points[index] : 0)};
  }

  LAMINA_INLINE Vec operator()(Vec codes) const {
    return (kShifts ? codes - zero_points : codes) * scales;
  }
};

// The instantiations that DispatchCoding chooses among.
template <typename CodeType, bool kShifts>
struct Coding {
  using Code = CodeType;
  using Decode = Decoder<kShifts>;

  static const Code* Data(const Codes& codes) { return static_cast<const Code*>(codes.data); }
};

// Calls `body` with the Coding of `codes`. Only bytes have zero points.
template <typename Body>
LAMINA_INLINE void DispatchCoding(const Codes& codes, const Body& body) {
  switch (codes.dtype) {
    case DType::kFloat16:
      return body(Coding<HalfBits, false>());
    case DType::kBFloat16:
      return body(Coding<BFloat16, false>());
    case DType::kInt8:
      return codes.zero_points != nullptr ? body(Coding<int8_t, true>())
                                          : body(Coding<int8_t, false>());
    case DType::kUint8:
      return body(Coding<uint8_t, true>());
    default:
      return body(Coding<float, false>());
  }
}

LAMINA_SIMD_END
