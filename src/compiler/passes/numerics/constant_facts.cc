#include "compiler/passes/numerics/constant_facts.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/tensor/tensor_view.h"

namespace lamina {
namespace {

template <typename Predicate>
bool AllNumbers(const ConstantRef& constant, const Predicate& holds) {
  return constant.elements.AllParts([&holds](const Tensor& part) {
    const TensorView view = ViewOf(part);
    const int64_t count = view.count();
    for (int64_t index = 0; index < count; ++index) {
      if (!holds(view.DoubleAt(index))) return false;
    }
    return true;
  });
}

struct MagnitudeRange {
  double smallest = HUGE_VAL;
  double smallest_above_zero = HUGE_VAL;
  double largest = 0;

  void Take(double number) {
    const double magnitude = std::isnan(number) ? HUGE_VAL : std::abs(number);
    smallest = std::min(smallest, magnitude);
    if (magnitude > 0) smallest_above_zero = std::min(smallest_above_zero, magnitude);
    largest = std::max(largest, magnitude);
  }
};

// Every weight of a model passes through here. Magnitudes are ordered as their bits are, and at -O2
// only a loop of integers with a fixed count is vectorised.
void TakeFloats(std::span<const float> values, MagnitudeRange& range) {
  constexpr size_t kChunk = 16;
  constexpr int32_t kMagnitudeBits = INT32_MAX;
  constexpr auto kInfinityBits = std::bit_cast<int32_t>(INFINITY);
  std::array<int32_t, kChunk> smallest;
  std::array<int32_t, kChunk> below_smallest_nonzero;
  std::array<int32_t, kChunk> largest{};
  smallest.fill(kInfinityBits);
  below_smallest_nonzero.fill(kInfinityBits - 1);
  const size_t whole = values.size() / kChunk * kChunk;
  for (const float* chunk = values.data(); chunk != values.data() + whole; chunk += kChunk) {
    for (size_t lane = 0; lane < kChunk; ++lane) {
      const int32_t bits = std::bit_cast<int32_t>(chunk[lane]) & kMagnitudeBits;
      const int32_t below = (bits - 1) & kMagnitudeBits;  // Zero wraps round to the top.
      smallest[lane] = bits < smallest[lane] ? bits : smallest[lane];
      largest[lane] = bits > largest[lane] ? bits : largest[lane];
      below_smallest_nonzero[lane] =
          below < below_smallest_nonzero[lane] ? below : below_smallest_nonzero[lane];
    }
  }
  for (size_t lane = 0; whole > 0 && lane < kChunk; ++lane) {
    range.Take(std::bit_cast<float>(smallest[lane]));
    range.Take(std::bit_cast<float>(largest[lane]));
    if (largest[lane] > 0) range.Take(std::bit_cast<float>(below_smallest_nonzero[lane] + 1));
  }
  for (const float value : values.subspan(whole)) range.Take(value);
}

}  // namespace

bool IsModerate(double factor) {
  return std::abs(factor) >= 1 / kModerate && std::abs(factor) <= kModerate;
}

Magnitudes MagnitudesOf(const ConstantRef& constant) {
  MagnitudeRange range;
  if (constant.elements.dtype() == DType::kFloat32) {
    constant.elements.AllParts([&range](const Tensor& part) {
      TakeFloats(part.values<float>(), range);
      return true;
    });
  } else {
    AllNumbers(constant, [&range](double number) {
      range.Take(number);
      return true;
    });
  }
  return {.smallest = range.smallest,
          .largest = range.largest,
          .has_denormal = range.smallest_above_zero < FLT_MIN,
          .has_tiny = range.smallest_above_zero < kTiny};
}

bool HoldsSmallIntegers(const ConstantRef& constant) {
  // Trained weights need more than this even when they were stored in 16 bits, since the small ones
  // have bits far below those of the largest.
  constexpr int kBits = 16;
  int highest_bit = INT16_MIN;
  int lowest_bit = INT16_MAX;
  return AllNumbers(constant, [&](double number) {
    if (number == 0 || !std::isfinite(number)) return number == 0;
    int exponent = 0;
    const auto digits =
        static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(number), &exponent), DBL_MANT_DIG));
    highest_bit = std::max(highest_bit, exponent - 1);
    lowest_bit = std::min(lowest_bit, exponent - DBL_MANT_DIG + std::countr_zero(digits));
    return highest_bit - lowest_bit <= kBits;
  });
}

bool HoldsCoarseNumbers(const ConstantRef& constant) {
  return AllNumbers(constant, [](double number) {
    return std::abs(number) <= kModerate && 256 * number == std::floor(256 * number);
  });
}

bool HoldsPowersOfTwo(const ConstantRef& constant) {
  return AllNumbers(constant, [](double number) {
    int exponent = 0;
    return std::abs(std::frexp(number, &exponent)) == 0.5;
  });
}

bool HasBothSigns(const ConstantRef& constant) {
  return !AllNumbers(constant, [](double number) { return number >= 0; }) &&
         !AllNumbers(constant, [](double number) { return number <= 0; });
}

}  // namespace lamina
