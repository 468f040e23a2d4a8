#pragma once

#include <concepts>
#include <functional>
#include <span>

#include "base/function_ref.h"
#include "lamina/tensor.h"

namespace lamina {

// The elements of a constant value. It stands in for a Tensor, but float32 elements that can be
// made again from something smaller need not be held: they are made when they are first asked for.
class Constant {
 public:
  // Writes the elements from `first` on.
  using Filler = std::function<void(int64_t first, std::span<float> elements)>;

  static Constant Deferred(const Shape& shape, Filler filler);

  // A template, so that `= {}` has only one meaning.
  template <std::same_as<Tensor> T>
  Constant& operator=(T tensor) {
    tensor_ = std::move(tensor);
    filler_ = nullptr;
    return *this;
  }

  bool is_deferred() const { return filler_ != nullptr; }
  bool defined() const { return is_deferred() || tensor_.defined(); }
  DType dtype() const { return is_deferred() ? DType::kFloat32 : tensor_.dtype(); }
  const Shape& shape() const { return is_deferred() ? deferred_shape_ : tensor_.shape(); }
  int64_t size_bytes() const;

  // These two leave a deferred constant as it is.
  Tensor ToTensor() const;
  // Stops at the first run of elements for which `holds` is false.
  bool AllParts(FunctionRef<bool(const Tensor& part)> holds) const;

  // After any of these the elements are held.
  operator const Tensor&() const { return Held(); }  // NOLINT(google-explicit-constructor)
  const void* data() const { return Held().data(); }
  Tensor Reshaped(const Shape& shape) const { return Held().Reshaped(shape); }
  template <typename T>
  std::span<const T> values() const {
    return Held().values<T>();
  }
  template <typename T>
  std::span<T> values() {
    return Held().values<T>();
  }

 private:
  Tensor& Held() const;

  mutable Tensor tensor_;
  mutable Filler filler_;
  Shape deferred_shape_;
};

}  // namespace lamina
