#pragma once

#include <cmath>

#include "base/tensor/dtype.h"
#include "base/tensor/string_element.h"

// The keys of label encoders and maps, which are float64, int64 or strings.
namespace lamina {

template <typename Body>
void DispatchKey(DType dtype, const Body& body) {
  if (dtype == DType::kString) return body(StringElement());
  DispatchAmong<double, int64_t>(dtype, body);
}

inline double KeyValue(double key) { return key; }
inline int64_t KeyValue(int64_t key) { return key; }
inline std::string_view KeyValue(const StringElement& key) { return key.text(); }

// Whether `a` comes before `b`. NaN is a key like any other, and the last.
template <typename Key>
bool KeyOrder(const Key& a, const Key& b) {
  if constexpr (std::is_floating_point_v<Key>) {
    if (std::isnan(b)) return !std::isnan(a);
  }
  return KeyValue(a) < KeyValue(b);
}

}  // namespace lamina
