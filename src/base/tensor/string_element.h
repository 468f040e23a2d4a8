#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lamina {

// An element of a string tensor. It holds its text in place, so that strings are planned, copied,
// stored and sent like numbers. Every pattern of bytes is valid, and zeros are the empty string.
class StringElement {
 public:
  static constexpr size_t kMaxBytes = 255;

  StringElement() = default;
  explicit StringElement(std::string_view text) { Append(text); }

  std::string_view text() const { return {bytes_.data(), size_}; }
  void Append(std::string_view more);  // Throws past kMaxBytes.

 private:
  uint8_t size_ = 0;
  std::array<char, kMaxBytes> bytes_{};
};

}  // namespace lamina
