#include "lamina/tensor.h"

#include <cstring>

#include "base/memory.h"
#include "base/tensor/dtype.h"
#include "base/tensor/shape.h"
#include "base/tensor/string_element.h"

namespace lamina {

Tensor Tensor::Zeros(DType dtype, const Shape& shape) {
  Tensor tensor = Uninitialized(dtype, shape);
  std::memset(tensor.data_, 0, tensor.size_bytes());
  return tensor;
}

Tensor Tensor::Uninitialized(DType dtype, const Shape& shape) {
  const std::shared_ptr<std::byte> bytes = AllocateBytes(ByteSize(dtype, shape));
  return Borrow(dtype, shape, bytes.get(), bytes);
}

Tensor Tensor::Copy(DType dtype, const Shape& shape, const void* data) {
  Tensor tensor = Uninitialized(dtype, shape);
  if (tensor.size_bytes() > 0) std::memcpy(tensor.data_, data, tensor.size_bytes());
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, const Shape& shape, const void* data,
                      std::shared_ptr<const void> owner) {
  if (ElementSize(dtype) == 0) ThrowInvalid("a tensor needs an element type");
  if (ByteSize(dtype, shape) == 0 && data == nullptr) return Uninitialized(dtype, shape);
  if (data == nullptr || reinterpret_cast<uintptr_t>(data) % ElementAlignment(dtype) != 0) {
    ThrowInvalid("a {} tensor's data is null or not aligned for its type", DTypeName(dtype));
  }
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::FromStrings(const Shape& shape, std::span<const std::string> strings) {
  if (shape.element_count() != std::ssize(strings)) {
    ThrowInvalid("a {} tensor cannot be made of {} strings", shape.ToString(), strings.size());
  }
  Tensor tensor = Uninitialized(DType::kString, shape);
  auto* next = static_cast<StringElement*>(tensor.data_);
  for (const std::string& text : strings) *next++ = StringElement(text);
  return tensor;
}

std::vector<std::string> Tensor::strings() const {
  if (dtype_ != DType::kString) ThrowInvalid("a {} tensor holds no strings", DTypeName(dtype_));
  std::vector<std::string> copies;
  for (const StringElement& element : values<StringElement>()) copies.emplace_back(element.text());
  return copies;
}

int64_t Tensor::size_bytes() const { return ByteSize(dtype_, shape_); }

Tensor Tensor::Reshaped(const Shape& shape) const {
  if (shape.element_count() != shape_.element_count()) {
    ThrowInvalid("a {} tensor cannot be reshaped to {}", shape_.ToString(), shape.ToString());
  }
  return Borrow(dtype_, shape, data_, owner_);
}

size_t Tensor::CountOfSize(size_t element_size) const {
  if (static_cast<int64_t>(element_size) != ElementSize(dtype_)) {
    ThrowInvalid("a {} tensor cannot be read as {}-byte elements", DTypeName(dtype_), element_size);
  }
  return shape_.element_count();
}

}  // namespace lamina
