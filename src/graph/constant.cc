#include "graph/constant.h"

#include <algorithm>

#include "base/checked.h"

namespace lamina {

Constant Constant::Deferred(const Shape& shape, Filler filler) {
  Constant constant;
  constant.deferred_shape_ = shape;
  constant.filler_ = std::move(filler);
  return constant;
}

int64_t Constant::size_bytes() const {
  return is_deferred() ? CheckedMul(shape().element_count(), sizeof(float)) : tensor_.size_bytes();
}

Tensor Constant::ToTensor() const {
  if (!is_deferred()) return tensor_;
  Tensor tensor = Tensor::Uninitialized(dtype(), shape());
  filler_(0, tensor.values<float>());
  return tensor;
}

bool Constant::AllParts(FunctionRef<bool(const Tensor& part)> holds) const {
  if (!is_deferred()) return holds(tensor_);
  constexpr int64_t kPartElements = 16 << 10;
  const int64_t count = shape().element_count();
  for (int64_t first = 0; first < count; first += kPartElements) {
    Tensor part = Tensor::Uninitialized(dtype(), {std::min(kPartElements, count - first)});
    filler_(first, part.values<float>());
    if (!holds(part)) return false;
  }
  return true;
}

Tensor& Constant::Held() const {
  if (is_deferred()) {
    tensor_ = ToTensor();
    filler_ = nullptr;
  }
  return tensor_;
}

}  // namespace lamina
