#include "base/tensor/convert.h"

#include <utility>

#include "base/error.h"
#include "base/tensor/tensor_view.h"

namespace lamina {
namespace {

void ConvertIntegers(const Tensor& from, Tensor& to) {
  const TensorView source = ViewOf(from);
  const int64_t count = source.count();
  DispatchInteger(to.dtype(), [&](auto zero) {
    using T = decltype(zero);
    T* converted = static_cast<T*>(to.data());
    for (int64_t i = 0; i < count; ++i) {
      const bool huge = from.dtype() == DType::kUint64 && source.as<uint64_t>()[i] > INT64_MAX;
      if (huge || !std::in_range<T>(source.IntAt(i))) {
        ThrowInvalid("the value {} does not fit in {}", source.DoubleAt(i), DTypeName(to.dtype()));
      }
      converted[i] = static_cast<T>(source.IntAt(i));
    }
  });
}

}  // namespace

Tensor Converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result = Tensor::Uninitialized(dtype, tensor.shape());
  if (IsInteger(tensor.dtype()) && IsInteger(dtype)) {
    ConvertIntegers(tensor, result);
    return result;
  }
  const int64_t count = tensor.shape().element_count();
  for (int64_t i = 0; i < count; ++i) {
    StoreFromDouble(dtype, result.data(), i, LoadAsDouble(tensor.dtype(), tensor.data(), i));
  }
  return result;
}

}  // namespace lamina
