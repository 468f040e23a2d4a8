#include "remote/agent/program_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/option_spelling.h"
#include "remote/crypto.h"

namespace lamina::remote {
namespace {

constexpr size_t kHashDigits = 64;

bool IsHexDigest(std::string_view text) {
  return text.size() == kHashDigits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool TryToMakeFolder(const std::string& folder) {
  for (size_t slash = 0; slash != std::string::npos;) {
    slash = folder.find('/', slash + 1);
    mkdir(folder.substr(0, slash).c_str(), 0700);
  }
  return access(folder.c_str(), W_OK | X_OK) == 0;
}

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
  std::string folder = fmt::format("/tmp/lamina-{}", getuid());
  struct stat status {};
  if (!TryToMakeFolder(folder) || lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != getuid()) {
    ThrowInvalid("there is no folder of this user's for the cache; name one with {}",
                 SpellOption("cache_dir"));
  }
  return folder;
}

void MakeCacheFolder(const std::string& folder) {
  if (!TryToMakeFolder(folder)) {
    ThrowInvalid("cannot use {} for the cache: {}", folder, SystemErrorText());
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
  if (utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0) return std::nullopt;
  SharedBytes image = MapFile(path);
  // Boards lose power, and their cards lose data.
  Sha256 hash;
  for (size_t start = 0; start < image.bytes.size(); start += kMaxDataFrameBytes) {
    const std::span<const std::byte> rest = image.bytes.subspan(start);
    hash.Add(rest.first(std::min<size_t>(rest.size(), kMaxDataFrameBytes)));
    tick();
  }
  if (ToHex(hash.Finish()) == sha256) return image;
  unlink(path.c_str());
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
  if (!fits) unlink(path.c_str());  // The mapping outlives the name.
  return image;
}

void ProgramCache::ShrinkTo(int64_t bytes) const {
  struct Entry {
    std::pair<int64_t, int64_t> last_used;
    int64_t size = 0;
    std::string path;
  };
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(folder_.c_str()), closedir);
  if (folder == nullptr) return;
  std::vector<Entry> entries;
  while (const dirent* found = readdir(folder.get())) {
    const std::string_view name = found->d_name;
    const std::string path = fmt::format("{}/{}", folder_, name);
    // Left by an upload that was killed, on a file system without unnamed files.
    if (name.starts_with(".lamina-")) unlink(path.c_str());
    struct stat status {};
    if (IsHexDigest(name.substr(0, kHashDigits)) && stat(path.c_str(), &status) == 0) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, status.st_size, path});
    }
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.last_used > b.last_used; });
  int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.size;
    if (total > bytes) unlink(entry.path.c_str());
  }
}

}  // namespace lamina::remote
