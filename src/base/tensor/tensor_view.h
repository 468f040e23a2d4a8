#pragma once

#include "base/tensor/dtype.h"
#include "base/tensor/shape.h"
#include "lamina/tensor.h"

namespace lamina {

// Describes a tensor that lives elsewhere. Before run time the shape may be partly unknown, and
// `data` is null unless the value is known. An omitted optional operand has no type.
struct TensorView {
  DType dtype = DType::kUndefined;
  Shape shape;
  void* data = nullptr;
  // Elements from one run of the last axis to the next, or 0 when the tensor is dense. It lets a
  // tensor live inside a concatenation. Only kernel variants that ask for it are given one.
  int64_t pitch = 0;

  bool present() const { return dtype != DType::kUndefined; }
  int rank() const { return shape.rank(); }
  int64_t count() const { return shape.element_count(); }
  int64_t size_bytes() const { return ByteSize(dtype, shape); }
  int64_t last_axis_pitch() const { return pitch != 0 ? pitch : shape.back(); }

  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }
  double DoubleAt(int64_t index) const { return LoadAsDouble(dtype, data, index); }
  int64_t IntAt(int64_t index) const { return LoadAsInt64(dtype, data, index); }
};

inline TensorView ViewOf(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), const_cast<void*>(tensor.data())};
}

// Rows [begin, end) of axis 1 of a channels-last image, [1, height, width, channels].
struct RowRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool operator==(const RowRange&) const = default;
};

}  // namespace lamina
