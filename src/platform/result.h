#pragma once

#include <cerrno>
#include <system_error>

// The platform layer holds every system call. It reports why one failed, and leaves the wording and
// the remedy to its callers, who know what the call was for.
namespace lamina::platform {

// `value` means nothing if there is an error.
template <typename T>
struct Result {
  T value{};
  std::error_code error;
};

// Why the calling thread's last system call failed.
inline std::error_code LastError() { return {errno, std::generic_category()}; }

// For the calls that return 0 on success.
inline std::error_code ErrorUnlessZero(int returned) {
  return returned == 0 ? std::error_code() : LastError();
}

}  // namespace lamina::platform
