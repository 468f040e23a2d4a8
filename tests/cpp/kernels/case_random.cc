#include <cmath>
#include <numeric>

#include "kernels/variant_check.h"

namespace lamina {

// SplitMix64.
uint64_t CaseRandom::Next() {
  uint64_t bits = state_ += 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

int64_t CaseRandom::Int(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(Next() % static_cast<uint64_t>(high - low + 1));
}

Shape CaseRandom::Dims(int rank, int64_t low, int64_t high) {
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) shape.push_back(Int(low, high));
  return shape;
}

std::vector<int64_t> CaseRandom::Permutation(int size) {
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int last = size - 1; last > 0; --last) std::swap(order[last], order[Int(0, last)]);
  return order;
}

Tensor CaseRandom::Floats(const Shape& shape, float low, float high) {
  Tensor tensor = Tensor::Uninitialized(DType::kFloat32, shape);
  for (float& value : tensor.values<float>()) {
    value = low + (high - low) * static_cast<float>(Next() >> 40) * 0x1p-24F;
  }
  return tensor;
}

Tensor CaseRandom::Integers(DType dtype, const Shape& shape, int64_t low, int64_t high) {
  Tensor tensor = Tensor::Uninitialized(dtype, shape);
  const int64_t count = shape.element_count();
  for (int64_t index = 0; index < count; ++index) {
    StoreFromDouble(dtype, tensor.data(), index, static_cast<double>(Int(low, high)));
  }
  return tensor;
}

Activation CaseRandom::AnyActivation() {
  return Pick<Activation>({{ActivationKind::kNone},
                           {ActivationKind::kClip, 0, INFINITY},
                           {ActivationKind::kClip, -0.5F, 6},
                           {ActivationKind::kLeakyRelu, 0.1F},
                           {ActivationKind::kSigmoid},
                           {ActivationKind::kSilu},
                           {ActivationKind::kHardSigmoid, 0.2F, 0.5F},
                           {ActivationKind::kHardSwish, 1.0F / 6, 0.5F},
                           {ActivationKind::kGelu},
                           {ActivationKind::kGeluTanh},
                           {ActivationKind::kTanh}});
}

Tensor Int64List(const std::vector<int64_t>& values) {
  return Tensor::Copy(DType::kInt64, {std::ssize(values)}, values.data());
}

Tensor FloatList(const std::vector<float>& values) {
  return Tensor::Copy(DType::kFloat32, {std::ssize(values)}, values.data());
}

}  // namespace lamina
