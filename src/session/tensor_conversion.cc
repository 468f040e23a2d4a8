#include "session/tensor_conversion.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

Shape OnnxAxisOrder(int rank) {
  Shape order{0, rank - 1};
  for (int axis = 1; axis < rank - 1; ++axis) order.push_back(axis);
  return order;
}

bool IsPermuted(const Shape& stored, Layout layout) {
  return layout == Layout::kChannelsLast && stored.rank() > 2;
}

}  // namespace

Tensor DenseCopy(const TensorView& view) {
  if (view.pitch == 0 || view.count() == 0) return Tensor::Copy(view.dtype, view.shape, view.data);
  Tensor copy = Tensor::Uninitialized(view.dtype, view.shape);
  const int64_t length = view.shape.back();
  const int64_t runs = view.count() / length;
  CopyStrided({runs, length}, ElementSize(view.dtype), view.data, {view.pitch, 1}, copy.data(),
              {length, 1});
  return copy;
}

Tensor Transposed(const Tensor& tensor, std::span<const int64_t> permutation) {
  const Shape shape = Permuted(tensor.shape(), permutation);
  Tensor result = Tensor::Uninitialized(tensor.dtype(), shape);
  if (result.size_bytes() == 0) return result;
  CopyStrided(shape, ElementSize(tensor.dtype()), tensor.data(),
              Permuted(DenseStrides(tensor.shape()), permutation), result.data(),
              DenseStrides(shape));
  return result;
}

Shape OnnxShape(const Shape& stored, Layout layout) {
  if (!IsPermuted(stored, layout)) return stored;
  return Permuted(stored, OnnxAxisOrder(stored.rank()).dims());
}

Tensor InOnnxLayout(const Tensor& stored, Layout layout) {
  if (!IsPermuted(stored.shape(), layout)) return stored;
  return Transposed(stored, OnnxAxisOrder(stored.shape().rank()).dims());
}

Tensor InStoredLayout(const Tensor& plain, Layout layout) {
  if (!IsPermuted(plain.shape(), layout)) return plain;
  Shape order{0};
  for (int axis = 2; axis < plain.shape().rank(); ++axis) order.push_back(axis);
  order.push_back(1);
  return Transposed(plain, order.dims());
}

Tensor WithValidBools(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return tensor;
  const std::span<const uint8_t> bytes = tensor.values<uint8_t>();
  if (std::all_of(bytes.begin(), bytes.end(), [](uint8_t byte) { return byte <= 1; })) {
    return tensor;
  }
  Tensor valid = Tensor::Uninitialized(DType::kBool, tensor.shape());
  std::transform(bytes.begin(), bytes.end(), valid.values<uint8_t>().begin(),
                 [](uint8_t byte) { return byte != 0; });
  return valid;
}

}  // namespace lamina
