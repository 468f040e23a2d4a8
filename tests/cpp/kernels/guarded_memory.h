#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace lamina {

// Reads as NaN in every floating-point type.
inline constexpr std::byte kPoisonByte{0xFF};

bool IsPoison(const std::byte* bytes, int64_t size);

// Poisoned bytes with an inaccessible page on one side and a margin of more poison on the other,
// so that stray reads and writes show without a sanitizer.
class GuardedMemory {
 public:
  enum class Guard : uint8_t { kBefore, kAfter };

  // With kBefore, the start is aligned to a page.
  GuardedMemory(int64_t size, Guard guard);
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }
  bool MarginIsIntact() const;

  // What is printed if the process then touches an inaccessible page.
  static void DescribeFaults(const std::string& description);

 private:
  std::byte* region_;
  std::byte* data_;
  std::byte* margin_;
  int64_t size_;
};

}  // namespace lamina
