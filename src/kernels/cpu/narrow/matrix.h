#pragma once

#include <cstdint>

#include "base/tensor/dtype.h"

namespace lamina::cpu {

// Weights as they are stored. Each is (code - zero_point) * scale.
struct Codes {
  const void* data = nullptr;
  DType dtype = DType::kUndefined;     // float16, bfloat16, int8, uint8, or float32.
  const float* scales = nullptr;       // Null: 1.
  const float* zero_points = nullptr;  // Null: 0.
  bool scales_vary = false;            // Otherwise the first of each serves for all.

  // The same, from a later code and a later scale on.
  Codes From(int64_t code, int64_t scale) const {
    Codes later = *this;
    later.data = static_cast<const std::byte*>(data) + code * TraitsOf(dtype).block_bytes;
    if (scales_vary && scales != nullptr) later.scales += scale;
    if (scales_vary && zero_points != nullptr) later.zero_points += scale;
    return later;
  }
};

// The B of a product, which is widened as it is used. Its scales belong to its columns.
struct NarrowMatrix {
  enum class Order : uint8_t {
    kPanels,  // As PackedLayout says.
    kRows,
    kColumns,
  };

  Codes codes;
  Order order = Order::kPanels;

  bool present() const { return codes.data != nullptr; }
};

}  // namespace lamina::cpu
