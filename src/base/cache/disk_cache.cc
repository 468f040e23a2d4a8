#include "base/cache/disk_cache.h"

#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "platform/io/files.h"

namespace lamina {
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
std::string CacheFolder(std::string_view subfolder) {
  const std::string parent = ChosenCacheFolder().empty() ? UsersCacheFolder() : ChosenCacheFolder();
  const std::string folder = fmt::format("{}/{}", parent, subfolder);
  return parent.empty() || platform::MakePrivateFolders(folder) ? "" : folder;
}

std::string HashText(std::string_view bytes) {
  return fmt::format("{:016x}", std::hash<std::string_view>()(bytes));
}

}  // namespace

void KeepCachesUnder(std::string folder) { ChosenCacheFolder() = std::move(folder); }

CacheEntry::CacheEntry(std::string_view subfolder, std::string key)
    : key_(std::move(key)), path_(CacheFolder(subfolder)) {
  if (enabled()) path_ += "/" + HashText(key_);
}

// The whole key rules out a clash of names, and the hash keeps a damaged value from its user.
std::string CacheEntry::Header(std::string_view value) const { return key_ + HashText(value); }

std::string CacheEntry::Load() const {
  constexpr size_t kLargestValue = size_t{1} << 30;
  const auto [file, error] = platform::OpenForReading(path_);
  if (error) return "";
  const std::string contents = platform::ReadToEnd(file, kLargestValue).value;
  const size_t header_size = Header("").size();
  if (contents.size() <= header_size) return "";
  std::string value = contents.substr(header_size);
  return contents.starts_with(Header(value)) ? value : "";
}

void CacheEntry::Store(const std::string& value) const {
  try {
    if (enabled() && !value.empty()) WriteFile(path_, Header(value) + value);
  } catch (const Error&) {
    // It is made again next time.
  }
}

}  // namespace lamina
