#include "kernels/opencl/binary_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/file.h"

namespace lamina::opencl {
namespace {

// Makes the folder if need be. Empty if it cannot be written.
std::string CacheFolder() {
  const char* cache_home = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  std::string folder;
  if (cache_home != nullptr && *cache_home != '\0') {
    folder = cache_home;
  } else if (home != nullptr) {
    folder = std::string(home) + "/.cache";
  } else {
    return "";
  }
  for (const char* part : {"", "/lamina", "/opencl"}) mkdir((folder += part).c_str(), 0700);
  return access(folder.c_str(), W_OK) == 0 ? folder : "";
}

std::string HashText(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

}  // namespace

BinaryCache::BinaryCache(std::string key) : key_(std::move(key)), path_(CacheFolder()) {
  if (enabled()) path_ += "/" + HashText(key_);
}

// The whole key rules out a clash of names, and the hash keeps a damaged binary from the driver.
std::string BinaryCache::Header(std::string_view binary) const { return key_ + HashText(binary); }

std::string BinaryCache::Load() const {
  const std::string contents = enabled() ? ReadSystemFile(path_) : "";
  const size_t header_size = Header("").size();
  if (contents.size() <= header_size) return "";
  std::string binary = contents.substr(header_size);
  return contents.starts_with(Header(binary)) ? binary : "";
}

void BinaryCache::Store(const std::string& binary) const {
  try {
    if (!binary.empty()) WriteFile(path_, Header(binary) + binary);
  } catch (const Error&) {
    // The program is built again next time.
  }
}

}  // namespace lamina::opencl
