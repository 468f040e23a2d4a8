#pragma once

#include <cstdint>

namespace lamina::platform {

// Sets whether this thread treats denormal floats as zero while it lives, then restores the
// caller's mode. Arithmetic on denormals can be a hundred times slower.
class FlushDenormals {
 public:
  explicit FlushDenormals(bool flush = true);
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

  void Set(bool flush) {
    if (flush != flush_) Write(flush);
  }

  static bool IsActive();  // On this thread.

 private:
  void Write(bool flush);

  uint64_t saved_mode_;
  bool flush_;
};

}  // namespace lamina::platform
