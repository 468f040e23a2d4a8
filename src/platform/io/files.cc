#include "platform/io/files.h"

#include <fcntl.h>
#include <linux/memfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

namespace lamina::platform {
namespace {

FileStatus ToFileStatus(const struct stat& status) {
  constexpr uint64_t kSecond = 1'000'000'000;  // Unsigned, so that absurd dates wrap.
  const uint64_t modified_ns = status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec;
  return {S_ISREG(status.st_mode), S_ISDIR(status.st_mode), status.st_size,
          static_cast<int>(status.st_mode & 0777), static_cast<int64_t>(modified_ns)};
}

Result<Descriptor> OpenPath(const std::string& path, int flags, int permissions = 0) {
  return Opened(open(path.c_str(), flags | O_CLOEXEC, permissions));
}

}  // namespace

Result<FileStatus> StatusOf(const std::string& path) {
  struct stat status {};
  const std::error_code error = ErrorUnlessZero(stat(path.c_str(), &status));
  return {ToFileStatus(status), error};
}

Result<FileStatus> StatusOf(const Descriptor& file) {
  struct stat status {};
  const std::error_code error = ErrorUnlessZero(fstat(file.get(), &status));
  return {ToFileStatus(status), error};
}

bool IsReadable(const std::string& path) { return access(path.c_str(), R_OK) == 0; }

std::optional<std::string> RealPath(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(path.c_str(), resolved.data()) == nullptr) return std::nullopt;
  return resolved.data();
}

Result<Descriptor> OpenForReading(const std::string& path) { return OpenPath(path, O_RDONLY); }
Result<Descriptor> OpenForWriting(const std::string& path) { return OpenPath(path, O_WRONLY); }

Result<Descriptor> CreateNewFile(const std::string& path, int permissions) {
  return OpenPath(path, O_CREAT | O_EXCL | O_WRONLY, permissions);
}

Result<Descriptor> CreateUnnamedFile(const std::string& folder, int permissions) {
  return OpenPath(folder, O_TMPFILE | O_WRONLY, permissions);
}

std::error_code NameFile(const Descriptor& unnamed, const std::string& new_path) {
  const std::string self = "/proc/self/fd/" + std::to_string(unnamed.get());
  return ErrorUnlessZero(
      linkat(AT_FDCWD, self.c_str(), AT_FDCWD, new_path.c_str(), AT_SYMLINK_FOLLOW));
}

Result<Descriptor> CreateScratchFile(const std::string& folder) {
  std::string path = folder + "/.lamina-XXXXXX";
  Result<Descriptor> file = Opened(mkostemp(path.data(), O_CLOEXEC));
  if (!file.error) RemoveFile(path);
  return file;
}

std::error_code ReadAt(const Descriptor& file, int64_t offset, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pread(file.get(), bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count < 0 ? LastError() : std::make_error_code(std::errc::io_error);
    bytes = bytes.subspan(count);
    offset += count;
  }
  return {};
}

Result<Descriptor> CreateMemoryFile() {
  // Android's C library has memfd_create only from version 11.
  return Opened(static_cast<int>(syscall(SYS_memfd_create, "lamina", MFD_CLOEXEC)));
}

std::string ReadEndOfFile(const Descriptor& file, int64_t most_bytes) {
  std::string text(most_bytes, '\0');
  const int64_t start = std::max<int64_t>(StatusOf(file).value.size - most_bytes, 0);
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), start), 0));
  return text;
}

std::error_code RenameFile(const std::string& from, const std::string& to) {
  return ErrorUnlessZero(std::rename(from.c_str(), to.c_str()));
}

void RemoveFile(const std::string& path) { unlink(path.c_str()); }

std::error_code Touch(const std::string& path) {
  return ErrorUnlessZero(utimensat(AT_FDCWD, path.c_str(), nullptr, 0));
}

Result<std::shared_ptr<const std::byte>> MapIntoMemory(const Descriptor& file, size_t size) {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) return {nullptr, LastError()};
  return {std::shared_ptr<std::byte>(static_cast<std::byte*>(address),
                                     [size](std::byte* mapped) { munmap(mapped, size); })};
}

std::error_code MakePrivateFolders(const std::string& path) {
  for (size_t slash = 0; slash != std::string::npos;) {
    slash = path.find('/', slash + 1);
    mkdir(path.substr(0, slash).c_str(), 0700);
  }
  return ErrorUnlessZero(access(path.c_str(), W_OK | X_OK));
}

bool IsOwnFolder(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == getuid();
}

uint32_t UserId() { return getuid(); }

Result<Descriptor> OpenLockFile(const std::string& path) {
  return OpenPath(path, O_RDWR | O_CREAT, 0600);
}

bool TryToLock(const Descriptor& file) { return flock(file.get(), LOCK_EX | LOCK_NB) == 0; }

std::error_code WaitForLock(const Descriptor& file) {
  return ErrorUnlessZero(flock(file.get(), LOCK_EX));
}

}  // namespace lamina::platform
