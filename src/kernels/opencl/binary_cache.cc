#include "kernels/opencl/binary_cache.h"

#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "platform/io/files.h"

namespace lamina::opencl {
namespace {

std::string& ChosenCacheFolder() {
  static std::string folder;
  return folder;
}

std::string UsersCacheFolder() {
  const char* cache_home = std::getenv("XDG_CACHE_HOME");
  if (cache_home != nullptr && *cache_home != '\0') return std::string(cache_home) + "/lamina";
  const char* home = std::getenv("HOME");
  return home != nullptr ? std::string(home) + "/.cache/lamina" : "";
}

// Makes the folder if need be. Empty if it cannot be written.
std::string CacheFolder() {
  const std::string parent = ChosenCacheFolder().empty() ? UsersCacheFolder() : ChosenCacheFolder();
  if (parent.empty() || platform::MakePrivateFolders(parent + "/opencl")) return "";
  return parent + "/opencl";
}

std::string HashText(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

}  // namespace

void CacheBinariesUnder(std::string folder) { ChosenCacheFolder() = std::move(folder); }

BinaryCache::BinaryCache(std::string key) : key_(std::move(key)), path_(CacheFolder()) {
  if (enabled()) path_ += "/" + HashText(key_);
}

// The whole key rules out a clash of names, and the hash keeps a damaged binary from the driver.
std::string BinaryCache::Header(std::string_view binary) const { return key_ + HashText(binary); }

std::string BinaryCache::Load() const {
  constexpr size_t kLargestBinary = size_t{1} << 30;
  const auto [file, error] = platform::OpenForReading(path_);
  if (error) return "";
  const std::string contents = platform::ReadToEnd(file, kLargestBinary).value;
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
