#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "platform/result.h"

namespace lamina::platform {

inline constexpr int kStandardInput = 0;
inline constexpr int kStandardOutput = 1;
inline constexpr int kStandardError = 2;

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() { Close(); }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }

  // Some file systems report a failed write only now.
  std::error_code Close();

 private:
  int number_ = -1;
};

// For the system calls that return a new descriptor or -1.
Result<Descriptor> Opened(int returned);

// Reading and writing then fail with resource_unavailable_try_again, rather than wait.
void MakeNonBlocking(int descriptor);

// Gives 0 bytes at the end.
Result<size_t> ReadSome(int descriptor, std::span<std::byte> bytes);
Result<size_t> WriteSome(int descriptor, std::span<const std::byte> bytes);

// Fails with file_too_large once more than `most_bytes` have come.
Result<std::string> ReadToEnd(const Descriptor& descriptor, size_t most_bytes);
// Also waits for a descriptor that is non-blocking, as some parents leave a shared pipe.
std::error_code WriteAll(int descriptor, std::span<const std::byte> bytes);

enum class Direction { kRead, kWrite };
inline constexpr int kForever = -1;

// Whether a read or a write would go ahead, now or within the time. A signal ends the wait.
bool WaitUntilReady(int descriptor, Direction direction, int milliseconds);
// The same for reading from `descriptor`, but input on `other` also ends the wait.
bool WaitForInputOnEither(int descriptor, int other, int milliseconds);

}  // namespace lamina::platform
