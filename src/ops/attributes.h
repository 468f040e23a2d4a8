#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lamina/tensor.h"

namespace lamina {

using AttributeValue = std::variant<int64_t, float, std::string, std::vector<int64_t>,
                                    std::vector<float>, std::vector<std::string>, Tensor>;

struct Attribute {
  std::string name;
  AttributeValue value;
};

// An operator's attributes, sorted by name. Reading never allocates. A getter throws if the
// attribute has another type, or if it is absent and there is no fallback; absent lists are empty.
class Attributes {
 public:
  // Out of line, since these would otherwise be compiled again in nearly every file.
  Attributes();
  Attributes(std::initializer_list<Attribute> attributes);
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();

  bool Has(std::string_view name) const { return Find(name) != nullptr; }
  const AttributeValue* Find(std::string_view name) const;

  int64_t Int(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t fallback) const;
  bool Flag(std::string_view name, bool fallback = false) const;
  float Float(std::string_view name) const;
  float Float(std::string_view name, float fallback) const;
  std::string_view String(std::string_view name) const;
  std::string_view String(std::string_view name, std::string_view fallback) const;
  std::span<const int64_t> Ints(std::string_view name) const;
  std::span<const float> Floats(std::string_view name) const;
  std::span<const std::string> Strings(std::string_view name) const;
  const Tensor& TensorValue(std::string_view name) const;

  void Set(std::string_view name, AttributeValue value);
  void SetInts(std::string_view name, std::span<const int64_t> values);
  void Erase(std::string_view name);

  const std::vector<Attribute>& entries() const { return entries_; }

  bool operator==(const Attributes& other) const;

 private:
  std::vector<Attribute> entries_;
};

}  // namespace lamina
