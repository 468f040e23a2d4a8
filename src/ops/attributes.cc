#include "ops/attributes.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace lamina {
namespace {

template <typename T>
const T* FindAs(const Attributes& attributes, std::string_view name, std::string_view type_name) {
  const AttributeValue* value = attributes.Find(name);
  if (value == nullptr) return nullptr;
  const T* typed = std::get_if<T>(value);
  if (typed == nullptr) ThrowInvalid("the attribute '{}' must be {}", name, type_name);
  return typed;
}

template <typename T>
const T& RequireAs(const Attributes& attributes, std::string_view name,
                   std::string_view type_name) {
  const T* value = FindAs<T>(attributes, name, type_name);
  if (value == nullptr) ThrowInvalid("the attribute '{}' is missing", name);
  return *value;
}

template <typename T>
std::span<const T> ListOf(const Attributes& attributes, std::string_view name,
                          std::string_view type_name) {
  const auto* list = FindAs<std::vector<T>>(attributes, name, type_name);
  return list != nullptr ? std::span<const T>(*list) : std::span<const T>();
}

bool SameAttribute(const Attribute& a, const Attribute& b) {
  if (a.name != b.name || a.value.index() != b.value.index()) return false;
  const auto equals_b = [&b]<typename T>(const T& value) {
    const T& other = std::get<T>(b.value);
    if constexpr (std::is_same_v<T, Tensor>) {
      return value.dtype() == other.dtype() && value.shape() == other.shape() &&
             std::memcmp(value.data(), other.data(), value.size_bytes()) == 0;
    } else {
      return value == other;
    }
  };
  return std::visit(equals_b, a.value);
}

}  // namespace

Attributes::Attributes() = default;
Attributes::Attributes(const Attributes& other) = default;
Attributes::Attributes(Attributes&& other) noexcept = default;
Attributes& Attributes::operator=(const Attributes& other) = default;
Attributes& Attributes::operator=(Attributes&& other) noexcept = default;
Attributes::~Attributes() = default;

Attributes::Attributes(std::initializer_list<Attribute> attributes) {
  for (const Attribute& attribute : attributes) Set(attribute.name, attribute.value);
}

const AttributeValue* Attributes::Find(std::string_view name) const {
  for (const Attribute& attribute : entries_) {
    if (attribute.name == name) return &attribute.value;
  }
  return nullptr;
}

int64_t Attributes::Int(std::string_view name) const {
  return RequireAs<int64_t>(*this, name, "an integer");
}

int64_t Attributes::Int(std::string_view name, int64_t fallback) const {
  return Has(name) ? Int(name) : fallback;
}

bool Attributes::Flag(std::string_view name, bool fallback) const {
  return Has(name) ? Int(name) != 0 : fallback;
}

float Attributes::Float(std::string_view name) const {
  return RequireAs<float>(*this, name, "a float");
}

float Attributes::Float(std::string_view name, float fallback) const {
  return Has(name) ? Float(name) : fallback;
}

std::string_view Attributes::String(std::string_view name) const {
  return RequireAs<std::string>(*this, name, "a string");
}

std::string_view Attributes::String(std::string_view name, std::string_view fallback) const {
  return Has(name) ? String(name) : fallback;
}

std::span<const int64_t> Attributes::Ints(std::string_view name) const {
  return ListOf<int64_t>(*this, name, "a list of integers");
}

std::span<const float> Attributes::Floats(std::string_view name) const {
  return ListOf<float>(*this, name, "a list of floats");
}

std::span<const std::string> Attributes::Strings(std::string_view name) const {
  return ListOf<std::string>(*this, name, "a list of strings");
}

const Tensor& Attributes::TensorValue(std::string_view name) const {
  return RequireAs<Tensor>(*this, name, "a tensor");
}

[[gnu::cold]] void Attributes::Set(std::string_view name, AttributeValue value) {
  const auto place = std::find_if(entries_.begin(), entries_.end(),
                                  [name](const Attribute& entry) { return entry.name >= name; });
  if (place != entries_.end() && place->name == name) {
    place->value = std::move(value);
  } else {
    entries_.insert(place, {std::string(name), std::move(value)});
  }
}

void Attributes::SetInts(std::string_view name, std::span<const int64_t> values) {
  Set(name, std::vector<int64_t>(values.begin(), values.end()));
}

void Attributes::Erase(std::string_view name) {
  std::erase_if(entries_, [name](const Attribute& entry) { return entry.name == name; });
}

bool Attributes::operator==(const Attributes& other) const {
  return std::equal(entries_.begin(), entries_.end(), other.entries_.begin(), other.entries_.end(),
                    SameAttribute);
}

}  // namespace lamina
