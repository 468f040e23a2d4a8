#pragma once

#include <string>
#include <string_view>

namespace lamina {

// Replaces $XDG_CACHE_HOME/lamina or ~/.cache/lamina, before anything is cached. An agent has a
// folder of its own, and under adb no home that it could write to.
void KeepCachesUnder(std::string folder);

// One value that is slow to make, in a subfolder of that folder. The cache is only a convenience,
// so whatever goes wrong with it is a miss.
class CacheEntry {
 public:
  // `key` is everything that the value depends on.
  CacheEntry(std::string_view subfolder, std::string key);

  bool enabled() const { return !path_.empty(); }
  std::string Load() const;  // Empty on a miss.
  void Store(const std::string& value) const;

 private:
  std::string Header(std::string_view value) const;

  std::string key_;
  std::string path_;
};

}  // namespace lamina
