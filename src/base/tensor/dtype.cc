#include "base/tensor/dtype.h"

#include <bit>
#include <cmath>
#include <limits>

#include "base/checked.h"
#include "base/error.h"

namespace lamina {
namespace {

template <typename T>
T Saturate(double value) {
  if constexpr (std::is_integral_v<T>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(std::numeric_limits<T>::min())) {
      return std::numeric_limits<T>::min();
    }
    if (value >= static_cast<double>(std::numeric_limits<T>::max())) {
      return std::numeric_limits<T>::max();
    }
  }
  return static_cast<T>(value);
}

}  // namespace

int64_t TypeTraits::BytesFor(int64_t count) const {
  return CheckedMul(block_elements == 1 ? count : CeilDiv(count, block_elements), block_bytes);
}

std::string_view DTypeName(DType dtype) { return TraitsOf(dtype).name; }

int64_t ElementSize(DType dtype) { return TraitsOf(dtype).BytesFor(1); }

DType DTypeFromOnnx(int64_t code) {
  for (const DType dtype : kAllDTypes) {
    if (static_cast<int64_t>(dtype) == code) return dtype;
  }
  if (code <= 0 || code >= std::ssize(kTypeTraits)) ThrowInvalid("{} is not an element type", code);
  ThrowUnsupported("the element type {} is not supported", kTypeTraits[code].name);
}

std::optional<DType> DTypeFromName(std::string_view name) {
  for (const DType dtype : kAllDTypes) {
    if (DTypeName(dtype) == name) return dtype;
  }
  return std::nullopt;
}

void ThrowUnsupportedType(DType dtype) {
  ThrowUnsupported("the element type {} is not supported here", DTypeName(dtype));
}

float ToFloat(Float16 value) {
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t exponent = (value.bits >> 10) & 0x1FU;
  const uint32_t fraction = value.bits & 0x3FFU;
  if (exponent == 0) {
    const float subnormal = static_cast<float>(fraction) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }
  const uint32_t wide_exponent = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  return std::bit_cast<float>(sign | (wide_exponent << 23) | (fraction << 13));
}

Float16 ToFloat16(double value) {
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::fabs(value);
  if (std::isnan(value)) return {static_cast<uint16_t>(sign | 0x7E00)};
  if (magnitude >= 65520.0) return {static_cast<uint16_t>(sign | 0x7C00)};
  if (magnitude < 0x1p-14) {
    return {
        static_cast<uint16_t>(sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24)))};
  }
  // Move the exponent's bias, and round off the 42 bits that do not fit. A carry out of the
  // fraction raises the exponent, as it should.
  const uint64_t bits = std::bit_cast<uint64_t>(magnitude) - (uint64_t{1023 - 15} << 52);
  const uint64_t half_to_even = (uint64_t{1} << 41) - 1 + ((bits >> 42) & 1);
  return {static_cast<uint16_t>(sign | ((bits + half_to_even) >> 42))};
}

BFloat16 ToBFloat16(double value) {
  const auto single = static_cast<float>(value);
  auto bits = std::bit_cast<uint32_t>(single);
  if (std::isnan(value)) return {static_cast<uint16_t>((bits >> 16) | 0x40)};
  // A value that only became a tie on its way to float32 is not one.
  if ((bits & 0xFFFF) == 0x8000 && single != value) {
    bits = std::fabs(value) > std::fabs(single) ? bits + 1 : bits - 1;
  }
  return {static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)};
}

double LoadAsDouble(DType dtype, const void* data, int64_t index) {
  if (dtype == DType::kBFloat16) return ToFloat(static_cast<const BFloat16*>(data)[index]);
  if (dtype == DType::kFloat16) return ToFloat(static_cast<const Float16*>(data)[index]);
  if (dtype == DType::kBool) return static_cast<const uint8_t*>(data)[index] != 0 ? 1 : 0;
  double value = 0;
  DispatchNumber(dtype, [&]<typename T>(T) {
    value = static_cast<double>(static_cast<const T*>(data)[index]);
  });
  return value;
}

int64_t LoadAsInt64(DType dtype, const void* data, int64_t index) {
  if (dtype == DType::kInt64) return static_cast<const int64_t*>(data)[index];
  return Saturate<int64_t>(LoadAsDouble(dtype, data, index));
}

void StoreFromDouble(DType dtype, void* data, int64_t index, double value) {
  if (dtype == DType::kFloat16) {
    static_cast<Float16*>(data)[index] = ToFloat16(value);
  } else if (dtype == DType::kBFloat16) {
    static_cast<BFloat16*>(data)[index] = ToBFloat16(value);
  } else if (dtype == DType::kBool) {
    static_cast<uint8_t*>(data)[index] = value != 0 ? 1 : 0;
  } else {
    DispatchNumber(dtype,
                   [&]<typename T>(T) { static_cast<T*>(data)[index] = Saturate<T>(value); });
  }
}

Tensor AsFloat32(const Tensor& tensor) {
  Tensor copy = Tensor::Uninitialized(DType::kFloat32, tensor.shape());
  int64_t index = 0;
  for (float& value : copy.values<float>()) {
    value = static_cast<float>(LoadAsDouble(tensor.dtype(), tensor.data(), index++));
  }
  return copy;
}

}  // namespace lamina
