#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "ops/op.h"

// What shape rules use to check and read their operands. Every check passes when the input is
// omitted, or when too little is known of its shape to tell.
namespace lamina {

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits_ |= 1U << static_cast<int>(dtype);
  }

  constexpr bool Has(DType dtype) const { return ((bits_ >> static_cast<int>(dtype)) & 1) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};

inline constexpr TypeSet kFloatTypes = {DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                        DType::kBFloat16};
inline constexpr TypeSet kIndexTypes = {DType::kInt32, DType::kInt64};
inline constexpr TypeSet kSignedTypes = kIndexTypes | TypeSet{DType::kInt8, DType::kInt16};
inline constexpr TypeSet kUnsignedTypes = {DType::kUint8, DType::kUint16, DType::kUint32,
                                           DType::kUint64};
inline constexpr TypeSet kIntegerTypes = kSignedTypes | kUnsignedTypes;
inline constexpr TypeSet kNumberTypes = kFloatTypes | kIntegerTypes;
inline constexpr TypeSet kBoolType = {DType::kBool};

void RequireType(const Operation& op, int input, TypeSet allowed);
void RequireSameType(const Operation& op, int input, int other_input = 0);
void RequireRank(const Operation& op, int input, int min_rank, int max_rank);
inline void RequireRank(const Operation& op, int input, int rank) {
  RequireRank(op, input, rank, rank);
}
void RequireShape(const Operation& op, int input, const Shape& expected);
// A scalar, or a tensor of any rank with one element, as exporters often write scalars.
void RequireOneElement(const Operation& op, int input);
// The input must broadcast to `target` without enlarging it.
void RequireBroadcastsTo(const Operation& op, int input, const Shape& target);

// The better known of two dimensions, or shapes, that must be equal. Throws if they cannot be.
int64_t MergeDims(int64_t a, int64_t b, std::string_view what);
Shape MergeShapes(const Shape& a, const Shape& b);
// Unknown when the rank is. A negative axis counts from the end. The rank must have been checked.
int64_t DimOf(const Shape& shape, int axis);
// `rank` unknown dimensions; the rank may itself be unknown.
Shape UnknownDims(int64_t rank);

// Does nothing for an output that was not asked for.
void SetOutput(const Operation& op, int output, DType dtype, const Shape& shape);
// The shape rule of an operator whose output is like its first input.
void InferLikeInput(const Operation& op);
// The cost rules of operators that do one operation per element.
double OneFlopPerOutput(const Operation& op);
double OneFlopPerInput(const Operation& op);

// A short list of axes, sizes or pads, held inline.
class IntList {
 public:
  static constexpr int kCapacity = 2 * Shape::kMaxRank;

  IntList() = default;
  explicit IntList(std::span<const int64_t> values);

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t operator[](int index) const { return values_[index]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  std::span<const int64_t> span() const { return {begin(), end()}; }

  void push_back(int64_t value);  // Throws past kCapacity.

 private:
  std::array<int64_t, kCapacity> values_{};
  int size_ = 0;
};

// Whether the input's elements can be read now. Those of an empty tensor always can.
bool IsReadable(const Operation& op, int input);
// The values of an integer vector: none for an omitted input, and nothing if they are not known.
std::optional<IntList> ReadInts(const Operation& op, int input);
// The same, for a list that was the attribute `name` before `input_since_opset`.
std::optional<IntList> ReadIntsOrAttribute(const Operation& op, int input, std::string_view name,
                                           int input_since_opset);
// The length of a vector input, which may be known when its values are not.
int64_t ListLength(const Operation& op, int input);
// The shape that a vector input spells out, as far as it is known. Throws on a negative size.
Shape ReadShapeInput(const Operation& op, int input);
// A one-element input of any number type: nothing if it is omitted or not known.
std::optional<int64_t> ReadInt(const Operation& op, int input);

// Normalises each axis, and throws if one is repeated.
IntList NormalizeAxes(std::span<const int64_t> axes, int rank);
// Whether each axis is listed, once or more.
using AxisMask = std::array<bool, Shape::kMaxRank>;
AxisMask MaskOfAxes(std::span<const int64_t> axes, int rank);

// The position of a string attribute's value among `choices`; the first is the default.
int ReadChoice(const Operation& op, std::string_view name,
               std::initializer_list<std::string_view> choices);

}  // namespace lamina
