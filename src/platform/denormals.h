#pragma once

#include <cstdint>

namespace lamina::platform {

// Treats denormal floats as zero on this thread while it lives, then restores the caller's mode.
// Arithmetic on denormals can be a hundred times slower, which would make times depend on data.
class FlushDenormals {
 public:
  FlushDenormals();
  ~FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  uint64_t saved_mode_;
};

}  // namespace lamina::platform
