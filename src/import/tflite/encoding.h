#pragma once

#include <vector>

#include "ops/attributes.h"

namespace lamina::tflite {

// What a tensor's stored elements stand for.
struct Encoding {
  std::vector<float> scales;  // None, one, one for each index of `axis`, or one for each block.
  std::vector<int64_t> zero_points;  // As many.
  int64_t axis = 0;
  int64_t block_size = 0;   // If positive, `axis` is the last, and has blocks of this length.
  bool is_complex = false;  // The tensor has a further, last axis: the real and imaginary parts.
  bool is_only_storage = false;  // The model dequantises these weights before it computes.

  bool is_quantized() const { return !scales.empty(); }
  bool operator==(const Encoding&) const = default;
};

// A node keeps those of its inputs, and then of its outputs, in these attributes.
inline constexpr std::string_view kEncodingAttributes = "encodings scales zero_points";
void WriteEncodings(const std::vector<Encoding>& encodings, Attributes& attributes);
std::vector<Encoding> ReadEncodings(const Attributes& attributes);

}  // namespace lamina::tflite
