#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/memory.h"

namespace lamina {
namespace {

class ReadDescriptor {
 public:
  explicit ReadDescriptor(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  ~ReadDescriptor() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  ReadDescriptor(const ReadDescriptor&) = delete;
  ReadDescriptor& operator=(const ReadDescriptor&) = delete;

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

// Returns false on a read error.
bool ReadToEnd(int descriptor, std::string& contents) {
  constexpr size_t kMaxStreamBytes = size_t{2} << 30;
  std::array<char, 16384> block{};
  while (true) {
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count == 0) return true;
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) contents.append(block.data(), count);
    if (contents.size() > kMaxStreamBytes) ThrowOverLimit("a piped file is larger than 2 GiB");
  }
}

std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

}  // namespace

SharedBytes MapFile(const std::string& path) {
  const ReadDescriptor file(path);
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) {
    ThrowInvalid("cannot open {}: {}", path, SystemErrorText());
  }
  if (S_ISDIR(status.st_mode)) ThrowInvalid("{} is a folder, not a file", path);
  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    std::string contents;
    if (!ReadToEnd(file.get(), contents)) {
      ThrowInvalid("cannot read {}: {}", path, SystemErrorText());
    }
    return CopyBytes(contents);
  }
  const auto size = static_cast<size_t>(status.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) ThrowInvalid("cannot map {}: {}", path, SystemErrorText());
  return {{static_cast<const std::byte*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

SharedBytes CopyBytes(std::string_view bytes) {
  const std::shared_ptr<std::byte> copy = AllocateBytes(std::ssize(bytes));
  if (!bytes.empty()) std::memcpy(copy.get(), bytes.data(), bytes.size());
  return {{copy.get(), bytes.size()}, copy};
}

std::string ReadSystemFile(const std::string& path) {
  const ReadDescriptor file(path);
  std::string contents;
  if (file.get() < 0 || !ReadToEnd(file.get(), contents)) return "";
  return contents;
}

AtomicFile::AtomicFile(std::string path, int permissions) : path_(std::move(path)) {
  struct stat status {};
  const bool exists = stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) Fail();
    return;
  }
  if (exists) {
    // Replace the file that a link leads to, rather than the link, and open it no wider than it
    // was.
    std::array<char, PATH_MAX> resolved{};
    if (realpath(path_.c_str(), resolved.data()) != nullptr) path_ = resolved.data();
    permissions &= static_cast<int>(status.st_mode);
  }
  static std::atomic<int> serial = 0;
  const std::string folder = FolderOf(path_);
  temporary_path_ = fmt::format("{}/.lamina-{}-{}.tmp", folder, getpid(), serial++);
  if (access("/proc/self/fd", X_OK) == 0) {
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, permissions);
  }
  unnamed_ = descriptor_ >= 0;
  if (!unnamed_) {  // Not every file system has unnamed files.
    descriptor_ =
        open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, permissions);
  }
  if (descriptor_ < 0) Fail();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::Write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) Fail();
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void AtomicFile::Commit() {
  if (unnamed_) {
    const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      Fail();
    }
  }
  const int close_result = close(descriptor_);
  descriptor_ = -1;
  if (close_result != 0) Fail();
  if (!temporary_path_.empty() && rename(temporary_path_.c_str(), path_.c_str()) != 0) Fail();
  temporary_path_.clear();
}

void AtomicFile::Fail() const { ThrowInvalid("cannot write {}: {}", path_, SystemErrorText()); }

void WriteFile(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.Write(contents);
  file.Commit();
}

}  // namespace lamina
