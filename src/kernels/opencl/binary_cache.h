#pragma once

#include <string>

namespace lamina::opencl {

// Replaces $XDG_CACHE_HOME/lamina or ~/.cache/lamina, before any program is built. An agent has a
// folder of its own, and under adb no home that it could write to.
void CacheBinariesUnder(std::string folder);

// One built program on disk, in that folder's `opencl`. A phone takes seconds to build kernels, and
// milliseconds to load them. The cache is only a convenience, so whatever goes wrong with it is a
// miss.
class BinaryCache {
 public:
  // `key` is everything that the binary depends on.
  explicit BinaryCache(std::string key);

  bool enabled() const { return !path_.empty(); }
  std::string Load() const;  // Empty on a miss.
  void Store(const std::string& binary) const;

 private:
  std::string Header(std::string_view binary) const;

  std::string key_;
  std::string path_;
};

}  // namespace lamina::opencl
