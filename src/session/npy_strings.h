#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lamina/tensor.h"

namespace lamina {

// NumPy's strings, which all have one length and are padded with zeros: "U8" is eight characters
// in UTF-32, and "S8" eight bytes.
struct NpyStrings {
  bool is_unicode = true;
  int64_t length = 1;

  static std::optional<NpyStrings> FromTypeCode(std::string_view code);
  // Returns the elements' bytes, and raises the length if they need it.
  std::string Encode(const Tensor& tensor);
  Tensor Decode(const Shape& shape, const char* data, bool big_endian) const;

  std::string type_code() const { return (is_unicode ? "U" : "S") + std::to_string(length); }
  int64_t item_bytes() const { return is_unicode ? 4 * length : length; }
};

}  // namespace lamina
