#pragma once

#include <limits>
#include <span>
#include <type_traits>

#include "ops/iteration.h"

// Reference arithmetic happens in one of three wide types, double, int64_t or uint64_t, on blocks
// that are converted on the way in and out. An operator is then compiled three times, not twelve,
// and gives the same results: a float32 sum, product, quotient or root that is computed in double
// rounds correctly, and integers wrap alike in their low bits.
namespace lamina {

// Amortises the conversion's dispatch, while a few blocks still fit on the stack.
inline constexpr int64_t kNumberBlock = 128;

template <typename Wide>
using NumberBlock = std::array<Wide, kNumberBlock>;

// Calls `body(Wide{})` with the wide type that holds every value of `dtype`.
template <typename Body>
void DispatchWide(DType dtype, const Body& body) {
  if (IsFloat(dtype)) {
    body(double{});
  } else if (dtype == DType::kUint64) {
    body(uint64_t{});
  } else {
    body(int64_t{});
  }
}

// These convert as Cast does: integers wrap, and floats saturate to integers, with NaN as 0.
template <typename Wide>
void LoadNumbers(const TensorView& tensor, int64_t offset, int64_t step, std::span<Wide> values);
template <typename Wide>
void StoreNumbers(const TensorView& tensor, int64_t offset, int64_t step, std::span<Wide> values);

template <typename Wide>
Wide LoadNumber(const TensorView& tensor, int64_t offset) {
  Wide value{};
  LoadNumbers<Wide>(tensor, offset, 1, {&value, 1});
  return value;
}

template <typename Wide>
void StoreNumber(const TensorView& tensor, int64_t offset, Wide value) {
  StoreNumbers<Wide>(tensor, offset, 1, {&value, 1});
}

// Fills `block` with one operand's part of a run that is no longer than a block.
template <typename Wide>
std::span<Wide> LoadOperand(const TensorView& tensor, const StridedRun& run, int operand,
                            NumberBlock<Wide>& block) {
  const std::span<Wide> values(block.data(), run.length);
  LoadNumbers(tensor, run.offset[operand], run.step[operand], values);
  return values;
}

// Like ForEachRun, with no run longer than a block. `done` counts the elements before the run.
using BlockVisitor = FunctionRef<void(const StridedRun& run, int64_t done)>;
void ForEachBlock(const Shape& shape, std::span<const Shape> strides, BlockVisitor body);

// Sets `to` to what `transform` makes of each block of `from`.
template <typename Wide>
void TransformNumbers(const TensorView& from, const TensorView& to,
                      FunctionRef<void(std::span<Wide>)> transform);

// Arithmetic on wide types. Integers wrap around, and NaN passes through the minimum and maximum.
template <typename Wide>
using WrappingType = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;

template <typename Wide>
Wide WrappingAdd(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<WrappingType<Wide>>(a) + static_cast<WrappingType<Wide>>(b));
}

template <typename Wide>
Wide WrappingSub(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<WrappingType<Wide>>(a) - static_cast<WrappingType<Wide>>(b));
}

template <typename Wide>
Wide WrappingMul(Wide a, Wide b) {
  return static_cast<Wide>(static_cast<WrappingType<Wide>>(a) * static_cast<WrappingType<Wide>>(b));
}

template <typename Wide>
Wide WrappingNeg(Wide value) {
  return static_cast<Wide>(-static_cast<WrappingType<Wide>>(value));
}

template <typename Wide>
bool IsNan(Wide value) {
  if constexpr (std::is_floating_point_v<Wide>) return __builtin_isnan(value);
  return false;
}

template <typename Wide>
bool IsNegative(Wide value) {
  if constexpr (std::is_signed_v<Wide>) return value < 0;
  return false;
}

template <typename Wide>
Wide WrappingAbs(Wide value) {
  if constexpr (std::is_floating_point_v<Wide>) return __builtin_fabs(value);
  return IsNegative(value) ? WrappingNeg(value) : value;
}

template <typename Wide>
Wide MinOrNan(Wide a, Wide b) {
  return b < a || IsNan(b) ? b : a;
}

template <typename Wide>
Wide MaxOrNan(Wide a, Wide b) {
  return b > a || IsNan(b) ? b : a;
}

}  // namespace lamina
