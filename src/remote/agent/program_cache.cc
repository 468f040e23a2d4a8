#include "remote/agent/program_cache.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/options/option_spelling.h"
#include "platform/io/files.h"
#include "remote/crypto.h"

namespace lamina::remote {
namespace {

constexpr size_t kHashDigits = 64;

bool IsHexDigest(std::string_view text) {
  return text.size() == kHashDigits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool TryToMakeFolder(const std::string& folder) { return !platform::MakePrivateFolders(folder); }

}  // namespace

std::string DefaultCacheFolder() {
  for (const auto& [variable, suffix] :
       {std::pair("XDG_CACHE_HOME", "/lamina"), std::pair("HOME", "/.cache/lamina")}) {
    const char* base = std::getenv(variable);
    if (base != nullptr && *base != '\0' && TryToMakeFolder(base + std::string(suffix))) {
      return base + std::string(suffix);
    }
  }
  // Anyone could have made this one first.
  std::string folder = fmt::format("/tmp/lamina-{}", platform::UserId());
  if (!TryToMakeFolder(folder) || !platform::IsOwnFolder(folder)) {
    ThrowInvalid("there is no folder of this user's for the cache; name one with {}",
                 SpellOption("cache_dir"));
  }
  return folder;
}

void MakeCacheFolder(const std::string& folder) {
  if (const std::error_code error = platform::MakePrivateFolders(folder)) {
    ThrowInvalid("cannot use {} for the cache: {}", folder, error.message());
  }
}

ProgramCache::ProgramCache(const std::string& cache_folder, int64_t limit_bytes)
    : folder_(cache_folder + "/programs"), limit_bytes_(limit_bytes) {}

// The hash is the only part of any path that comes from a client.
std::string ProgramCache::PathOf(const std::string& sha256) const {
  if (!IsHexDigest(sha256))
    ThrowInvalid("a program's hash must be {} hexadecimal digits", kHashDigits);
  return fmt::format("{}/{}.lam", folder_, sha256);
}

std::optional<SharedBytes> ProgramCache::Find(const std::string& sha256,
                                              FunctionRef<void()> tick) const {
  const std::string path = PathOf(sha256);
  if (platform::Touch(path)) return std::nullopt;
  SharedBytes image = MapFile(path);
  // Boards lose power, and their cards lose data.
  Sha256 hash;
  for (size_t start = 0; start < image.bytes.size(); start += kMaxDataFrameBytes) {
    const std::span<const std::byte> rest = image.bytes.subspan(start);
    hash.Add(rest.first(std::min<size_t>(rest.size(), kMaxDataFrameBytes)));
    tick();
  }
  if (ToHex(hash.Finish()) == sha256) return image;
  platform::RemoveFile(path);
  return std::nullopt;
}

SharedBytes ProgramCache::Add(const std::string& sha256, int64_t size, FrameSource next) const {
  const std::string path = PathOf(sha256);
  const bool fits = size <= limit_bytes_;
  MakeCacheFolder(folder_);
  ShrinkTo(fits ? limit_bytes_ - size : limit_bytes_);
  AtomicFile file(path, 0600);
  Sha256 hash;
  ReceiveData(next, size, [&](const Frame& frame) {
    hash.Add(frame.payload);
    file.Write(frame.payload);
  });
  if (ToHex(hash.Finish()) != sha256) ThrowDevice("the uploaded program does not match its hash");
  file.Commit();
  SharedBytes image = MapFile(path);
  if (!fits) platform::RemoveFile(path);  // The mapping outlives the name.
  return image;
}

void ProgramCache::ShrinkTo(int64_t bytes) const {
  struct Entry {
    std::filesystem::file_time_type last_used;
    int64_t size = 0;
    std::string path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(folder_, error)) {
    const std::string name = file.path().filename();
    // Left by an upload that was killed, on a system without unnamed files.
    if (name.starts_with(".lamina-")) platform::RemoveFile(file.path());
    if (!IsHexDigest(name.substr(0, kHashDigits))) continue;
    const auto size = static_cast<int64_t>(file.file_size(error));
    if (!error) entries.push_back({file.last_write_time(error), size, file.path()});
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.last_used > b.last_used; });
  int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > bytes) platform::RemoveFile(entry.path);
  }
}

}  // namespace lamina::remote
