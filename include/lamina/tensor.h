#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lamina {

// The values are ONNX's type codes, and are stored in program files.
enum class DType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,  // Use Tensor::FromStrings and strings(): the stored form is not for callers.
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBFloat16 = 16,  // The upper half of a float32.
};

// NumPy's name for the type, such as "float32".
std::string_view DTypeName(DType dtype);
int64_t ElementSize(DType dtype);

// A tensor's dimensions, held inline so that shape work never allocates. In a model's description
// a negative dimension is one that is known only at run time, and even the rank may be unknown.
class Shape {
 public:
  static constexpr int kMaxRank = 10;

  Shape() = default;  // A scalar.
  Shape(std::initializer_list<int64_t> dims);
  explicit Shape(std::span<const int64_t> dims);
  static Shape UnknownRank();

  bool has_rank() const { return has_rank_; }
  int rank() const { return rank_; }  // 0 when unknown.
  bool is_static() const;
  // Throws unless the shape is static and the count fits in 64 bits.
  int64_t element_count() const;

  int64_t operator[](int axis) const { return dims_[axis]; }
  int64_t& operator[](int axis) { return dims_[axis]; }
  int64_t back() const { return dims_[rank_ - 1]; }
  const int64_t* begin() const { return dims_.data(); }
  const int64_t* end() const { return dims_.data() + rank_; }
  std::span<const int64_t> dims() const { return {begin(), end()}; }

  void push_back(int64_t dim);  // Throws past kMaxRank.

  bool operator==(const Shape& other) const;

  // "1x3x224x224", with "?" for an unknown dimension; "scalar"; or "unknown".
  std::string ToString() const;

 private:
  std::array<int64_t, kMaxRank> dims_{};
  int rank_ = 0;
  bool has_rank_ = true;
};

// A dense, row-major array. Copies share the same elements.
class Tensor {
 public:
  Tensor() = default;

  static Tensor Zeros(DType dtype, const Shape& shape);
  static Tensor Uninitialized(DType dtype, const Shape& shape);
  static Tensor Copy(DType dtype, const Shape& shape, const void* data);
  // Uses `data` in place. It must be aligned for the type, and stay valid for as long as `owner`
  // is held or, without an owner, for as long as the tensor is used.
  static Tensor Borrow(DType dtype, const Shape& shape, const void* data,
                       std::shared_ptr<const void> owner = nullptr);
  // One string for each element, of at most 255 bytes. Models expect UTF-8.
  static Tensor FromStrings(const Shape& shape, std::span<const std::string> strings);

  bool defined() const { return dtype_ != DType::kUndefined; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t size_bytes() const;
  const void* data() const { return data_; }
  void* data() { return data_; }

  // The elements. T must have the size of the tensor's type.
  template <typename T>
  std::span<const T> values() const {
    return {static_cast<const T*>(data_), CountOfSize(sizeof(T))};
  }
  template <typename T>
  std::span<T> values() {
    return {static_cast<T*>(data_), CountOfSize(sizeof(T))};
  }

  // Copies of the elements of a string tensor.
  std::vector<std::string> strings() const;

  // The same elements under another shape with the same count.
  Tensor Reshaped(const Shape& shape) const;

 private:
  size_t CountOfSize(size_t element_size) const;

  DType dtype_ = DType::kUndefined;
  Shape shape_;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace lamina
