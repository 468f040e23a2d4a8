#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The files under /proc and /sys through which Linux describes a machine. Which of them exist
// differs from board to board, so a missing one is never an error.
namespace lamina::platform {

// Empty if it cannot be read.
std::string ReadSystemFile(const std::string& path);

// The integer that follows `label` in the file, or that starts the file; 0 if there is none.
int64_t ReadSystemNumber(const std::string& path, std::string_view label = "");

// The names in a folder, sorted.
std::vector<std::string> ListSystemFolder(const std::string& path);

// For tests: while it lives, the functions above read their paths below `folder`.
class FakeSystemRoot {
 public:
  explicit FakeSystemRoot(const std::string& folder);
  ~FakeSystemRoot();
  FakeSystemRoot(const FakeSystemRoot&) = delete;
  FakeSystemRoot& operator=(const FakeSystemRoot&) = delete;
};

}  // namespace lamina::platform
