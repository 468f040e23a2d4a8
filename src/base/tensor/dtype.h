#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "base/tensor/string_element.h"
#include "lamina/tensor.h"

namespace lamina {

// IEEE binary16. It is only stored: arithmetic happens in float32.
struct Float16 {
  uint16_t bits = 0;
};
float ToFloat(Float16 value);
Float16 ToFloat16(double value);  // Rounds to nearest, ties to even.

// The upper half of a float32. It too is only stored.
struct BFloat16 {
  uint16_t bits = 0;
};
inline float ToFloat(BFloat16 value) { return std::bit_cast<float>(uint32_t{value.bits} << 16); }
BFloat16 ToBFloat16(double value);  // Rounds to nearest, ties to even.

enum class TypeKind : uint8_t { kOther, kBool, kInteger, kFloat };

// How a type is stored. Types narrower than a byte come in blocks of several elements.
struct TypeTraits {
  std::string_view name;
  TypeKind kind = TypeKind::kOther;
  int block_bytes = 0;
  int block_elements = 1;
  DType widened = DType::kUndefined;  // For a type that is only stored: what kernels compute in.

  int64_t BytesFor(int64_t count) const;  // The last block is whole.
};

// Every type that ONNX has, by its code, whether or not Lamina runs it.
inline constexpr TypeTraits kTypeTraits[] = {
    {"undefined"},
    {"float32", TypeKind::kFloat, 4},
    {"uint8", TypeKind::kInteger, 1},
    {"int8", TypeKind::kInteger, 1},
    {"uint16", TypeKind::kInteger, 2},
    {"int16", TypeKind::kInteger, 2},
    {"int32", TypeKind::kInteger, 4},
    {"int64", TypeKind::kInteger, 8},
    {"string", TypeKind::kOther, sizeof(StringElement)},
    {"bool", TypeKind::kBool, 1},
    {"float16", TypeKind::kFloat, 2, 1, DType::kFloat32},
    {"float64", TypeKind::kFloat, 8},
    {"uint32", TypeKind::kInteger, 4},
    {"uint64", TypeKind::kInteger, 8},
    {"complex64", TypeKind::kOther, 8},
    {"complex128", TypeKind::kOther, 16},
    {"bfloat16", TypeKind::kFloat, 2, 1, DType::kFloat32},
    {"float8e4m3fn", TypeKind::kFloat, 1, 1, DType::kFloat32},
    {"float8e4m3fnuz", TypeKind::kFloat, 1, 1, DType::kFloat32},
    {"float8e5m2", TypeKind::kFloat, 1, 1, DType::kFloat32},
    {"float8e5m2fnuz", TypeKind::kFloat, 1, 1, DType::kFloat32},
    {"uint4", TypeKind::kInteger, 1, 2, DType::kUint8},
    {"int4", TypeKind::kInteger, 1, 2, DType::kInt8},
    {"float4e2m1", TypeKind::kFloat, 1, 2, DType::kFloat32},
    {"float8e8m0", TypeKind::kFloat, 1, 1, DType::kFloat32},
    {"uint2", TypeKind::kInteger, 1, 4, DType::kUint8},
    {"int2", TypeKind::kInteger, 1, 4, DType::kInt8},
};

constexpr const TypeTraits& TraitsOf(DType dtype) {
  const auto code = static_cast<size_t>(dtype);
  return kTypeTraits[code < std::size(kTypeTraits) ? code : 0];
}

constexpr int64_t ElementAlignment(DType dtype) {
  return dtype == DType::kString || dtype == DType::kUndefined ? 1 : TraitsOf(dtype).block_bytes;
}

// The types that Lamina runs.
inline constexpr std::array kAllDTypes = {
    DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBool,    DType::kInt8,
    DType::kInt16,   DType::kInt32,   DType::kInt64,   DType::kUint8,   DType::kUint16,
    DType::kUint32,  DType::kUint64,  DType::kString,  DType::kBFloat16};

// Throws for a code that ONNX does not define, or for a type that Lamina does not have.
DType DTypeFromOnnx(int64_t code);
std::optional<DType> DTypeFromName(std::string_view name);

constexpr bool IsFloat(DType dtype) { return TraitsOf(dtype).kind == TypeKind::kFloat; }
constexpr bool IsInteger(DType dtype) { return TraitsOf(dtype).kind == TypeKind::kInteger; }
constexpr bool IsStorageOnly(DType dtype) { return TraitsOf(dtype).widened != DType::kUndefined; }
constexpr DType ComputeType(DType dtype) {
  return IsStorageOnly(dtype) ? TraitsOf(dtype).widened : dtype;
}

template <typename T>
constexpr DType DTypeOf() {
  if (std::is_same_v<T, float>) return DType::kFloat32;
  if (std::is_same_v<T, double>) return DType::kFloat64;
  if (std::is_same_v<T, Float16>) return DType::kFloat16;
  if (std::is_same_v<T, BFloat16>) return DType::kBFloat16;
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_same_v<T, int8_t>) return DType::kInt8;
  if (std::is_same_v<T, int16_t>) return DType::kInt16;
  if (std::is_same_v<T, int32_t>) return DType::kInt32;
  if (std::is_same_v<T, int64_t>) return DType::kInt64;
  if (std::is_same_v<T, uint8_t>) return DType::kUint8;
  if (std::is_same_v<T, uint16_t>) return DType::kUint16;
  if (std::is_same_v<T, uint32_t>) return DType::kUint32;
  if (std::is_same_v<T, uint64_t>) return DType::kUint64;
  return DType::kUndefined;
}

[[noreturn]] void ThrowUnsupportedType(DType dtype);

// Calls `body(T{})` with the one of `Types` that `dtype` names, or throws.
template <typename... Types, typename Body>
void DispatchAmong(DType dtype, const Body& body) {
  const bool found = ((dtype == DTypeOf<Types>() ? (body(Types{}), true) : false) || ...);
  if (!found) ThrowUnsupportedType(dtype);
}

template <typename Body>
void DispatchFloat(DType dtype, const Body& body) {
  DispatchAmong<float, double>(dtype, body);
}

template <typename Body>
void DispatchInteger(DType dtype, const Body& body) {
  DispatchAmong<int64_t, int32_t, int16_t, int8_t, uint64_t, uint32_t, uint16_t, uint8_t>(dtype,
                                                                                          body);
}

template <typename Body>
void DispatchNumber(DType dtype, const Body& body) {
  if (IsFloat(dtype)) {
    DispatchFloat(dtype, body);
  } else {
    DispatchInteger(dtype, body);
  }
}

// Element `index` of an array of any type. These are for cold code.
double LoadAsDouble(DType dtype, const void* data, int64_t index);
int64_t LoadAsInt64(DType dtype, const void* data, int64_t index);
void StoreFromDouble(DType dtype, void* data, int64_t index, double value);  // Saturates.
Tensor AsFloat32(const Tensor& tensor);                                      // A copy.

}  // namespace lamina
