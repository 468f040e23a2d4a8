#include "compiler/keys.h"

#include "base/format.h"

namespace lamina {
namespace {

template <typename T>
void AppendBytes(std::string& key, std::span<const T> values) {
  key += fmt::format("[{}]", values.size());
  key.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

void AppendTensor(std::string& key, const Tensor& tensor) {
  key += DTypeName(tensor.dtype());
  AppendBytes(key, tensor.shape().dims());
  AppendBytes(key, std::span(static_cast<const char*>(tensor.data()), tensor.size_bytes()));
}

void AppendAttribute(std::string& key, const Attribute& attribute) {
  key += fmt::format(" {}:{}=", attribute.name, attribute.value.index());
  const auto append = [&key]<typename T>(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      AppendTensor(key, value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      AppendBytes(key, std::span(&value, 1));
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      for (const std::string& text : value) AppendBytes<char>(key, text);
    } else {
      AppendBytes<typename T::value_type>(key, value);
    }
  };
  std::visit(append, attribute.value);
}

}  // namespace

std::string TensorKey(const Tensor& tensor) {
  std::string key;
  AppendTensor(key, tensor);
  return key;
}

std::string AttributesKey(const Attributes& attributes) {
  std::string key;
  for (const Attribute& attribute : attributes.entries()) AppendAttribute(key, attribute);
  return key;
}

}  // namespace lamina
