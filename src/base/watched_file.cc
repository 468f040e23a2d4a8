#include "base/watched_file.h"

#include <chrono>
#include <functional>
#include <thread>

#include "base/error.h"
#include "base/memory.h"
#include "platform/io/files.h"
#include "platform/io/guarded_mapping.h"

namespace lamina {
namespace {

// Up to here, copying takes well under a millisecond, and spares short runs their checks.
constexpr int64_t kLargestCopiedFileBytes = 1 << 20;

// File times advance with the kernel's tick, so a write within the tick of the last one would not
// show.
void OutwaitTheTickOf(int64_t modified_ns) {
  constexpr std::chrono::milliseconds kLongestTick{10};
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(modified_ns);
  if (age.count() >= 0 && age < kLongestTick) std::this_thread::sleep_for(kLongestTick - age);
}

}  // namespace

WatchedFile::WatchedFile(std::string path, Mode mode) : path_(std::move(path)) {
  if (const platform::FileStatus named = platform::StatusOf(path_).value;
      !named.is_regular || named.size == 0) {
    contents_ = MapFile(path_);  // It reads a pipe, and explains whatever else this is.
    return;
  }
  auto [file, open_error] = platform::OpenForReading(path_);
  if (open_error) ThrowInvalid("cannot open {}: {}", path_, open_error.message());
  file_ = std::move(file);
  const platform::FileStatus status = platform::StatusOf(file_).value;
  size_ = status.size;
  modified_ns_ = status.modified_ns;
  if (mode == Mode::kCopy || size_ <= kLargestCopiedFileBytes) {
    contents_ = Read(0, size_);
    RequireUnchanged();
    file_.Close();
    return;
  }
  OutwaitTheTickOf(modified_ns_);
  const auto [mapping, map_error] = platform::GuardedMapping::Map(file_, size_);
  if (map_error) ThrowInvalid("cannot map {}: {}", path_, map_error.message());
  mapping_ = mapping;
  contents_ = {mapping->bytes(), mapping};
}

void WatchedFile::RequireUnchanged() const {
  if (!file_.is_open()) return;
  const auto [status, error] = platform::StatusOf(file_);
  if (error || status.size != size_ || status.modified_ns != modified_ns_) ThrowChanged();
  if (mapping_ != nullptr && mapping_->has_faulted()) ThrowChanged();
}

bool WatchedFile::Maps(std::span<const std::byte> bytes) const {
  const std::less<> before;
  return mapping_ != nullptr && !before(bytes.data(), contents_.bytes.data()) &&
         before(bytes.data(), contents_.bytes.data() + size_);
}

SharedBytes WatchedFile::CopyOf(std::span<const std::byte> bytes) const {
  return Read(bytes.data() - contents_.bytes.data(), std::ssize(bytes));
}

void WatchedFile::Evict() const {
  if (mapping_ != nullptr) mapping_->Evict();
}

SharedBytes WatchedFile::Read(int64_t offset, int64_t size) const {
  const std::shared_ptr<std::byte> copy = AllocateBytes(size);
  const std::span<std::byte> bytes(copy.get(), size);
  if (const std::error_code error = platform::ReadAt(file_, offset, bytes)) {
    RequireUnchanged();
    ThrowInvalid("cannot read {}: {}", path_, error.message());
  }
  return {bytes, copy};
}

void WatchedFile::ThrowChanged() const {
  ThrowInvalid(
      "{} was changed while it was in use; load it again. To replace a file that is in use, "
      "rename a new one over it",
      path_);
}

void WhileUnchanged(FunctionRef<void()> require_unchanged, FunctionRef<void()> work) {
  require_unchanged();
  try {
    work();
  } catch (const Error&) {
    require_unchanged();
    throw;
  }
  require_unchanged();
}

}  // namespace lamina
