#pragma once

#include <bit>
#include <cstdint>

// Conversions between float32 and the bits of a float16, for any processor.
namespace lamina::cpu {

inline constexpr uint32_t kHalfExponentShift = (127 - 15)
                                               << 23;  // The difference between the biases.

// These two choose with masks rather than branches, so that the compiler vectorises them.
inline uint32_t ChooseBits(bool condition, uint32_t yes, uint32_t no) {
  const uint32_t mask = -static_cast<uint32_t>(condition);
  return (yes & mask) | (no & ~mask);
}

inline float WidenHalf(uint16_t half) {
  const int32_t magnitude = half & 0x7FFF;
  const uint32_t normal = (static_cast<uint32_t>(magnitude) << 13) + kHalfExponentShift;
  const auto tiny = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t bits = ChooseBits(magnitude >= 0x7C00, normal + kHalfExponentShift,
                                   ChooseBits(magnitude < 0x400, tiny, normal));
  return std::bit_cast<float>(bits | (half & 0x8000U) << 16);
}

inline uint16_t NarrowToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  const auto size = static_cast<int32_t>(magnitude);
  const uint32_t normal = (magnitude - kHalfExponentShift + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  // Next to 0.5, floats are as far apart as the smallest halves, so the sum does the rounding.
  const uint32_t tiny = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
  const uint32_t huge = ChooseBits(size > 0x7F800000, 0x7E00, 0x7C00);
  const uint32_t half =
      ChooseBits(size >= std::bit_cast<int32_t>(0x1p16F), huge,
                 ChooseBits(size < std::bit_cast<int32_t>(0x1p-14F), tiny, normal));
  return static_cast<uint16_t>(half | (bits >> 16 & 0x8000));
}

}  // namespace lamina::cpu
