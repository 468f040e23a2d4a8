#pragma once

#include "ops/op.h"

// Small tensors that are worked on while a graph is built: labels, keys and lists of weights.
namespace lamina {

template <typename T>
Tensor VectorTensor(std::span<const T> values) {
  return Tensor::Copy(DTypeOf<T>(), {std::ssize(values)}, values.data());
}

template <typename T>
Tensor ScalarTensor(T value) {
  return Tensor::Copy(DTypeOf<T>(), {}, &value);
}

inline int64_t LengthOf(const Tensor& list) { return list.defined() ? list.shape()[0] : 0; }

// The ints, floats, strings or tensor in the first of these attributes that is not empty, as a
// vector. Undefined if there is none, for which RequiredList throws.
Tensor ListAttribute(const Attributes& attrs, std::initializer_list<std::string_view> names);
Tensor RequiredList(const Attributes& attrs, std::initializer_list<std::string_view> names);
Tensor ClassLabels(
    const Attributes& attrs);  // Under any of the names that ai.onnx.ml has for them.

// The positions of the distinct keys, in KeyOrder. Of equal keys the last counts.
Tensor SortedKeyPositions(const Tensor& keys);
Tensor Picked(const Tensor& list, const Tensor& positions);
Tensor CastTensor(const Tensor& tensor, DType dtype);

}  // namespace lamina
