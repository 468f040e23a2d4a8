#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "remote/channel.h"

namespace lamina::remote {

// $XDG_CACHE_HOME/lamina, ~/.cache/lamina, or failing those a private folder under /tmp.
std::string DefaultCacheFolder();

// Makes the folder and its parents, or throws.
void MakeCacheFolder(const std::string& folder);

// Programs in files named after their SHA-256. The least recently used make room for new ones.
// Callers hold the job queue's turn.
class ProgramCache {
 public:
  ProgramCache(const std::string& cache_folder, int64_t limit_bytes);

  // Checks the file's hash, which may take long enough that `tick` should tell the client so.
  std::optional<SharedBytes> Find(const std::string& sha256, FunctionRef<void()> tick) const;

  // Reads the program from `next`. One that is larger than the limit is given back, but not kept.
  SharedBytes Add(const std::string& sha256, int64_t size, FrameSource next) const;

 private:
  std::string PathOf(const std::string& sha256) const;
  void ShrinkTo(int64_t bytes) const;

  std::string folder_;
  int64_t limit_bytes_;
};

}  // namespace lamina::remote
