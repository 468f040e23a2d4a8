#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/file.h"
#include "base/function_ref.h"

namespace lamina {

namespace platform {
class GuardedMapping;
}

// The contents of a file that stays in use, while others may overwrite or truncate it. A small file
// is copied. A large one is mapped, which costs neither time nor memory of its own, and whatever
// was computed from it counts only once RequireUnchanged has passed.
class WatchedFile {
 public:
  enum class Mode : uint8_t { kMapIfLarge, kCopy };

  explicit WatchedFile(std::string path, Mode mode = Mode::kMapIfLarge);

  const SharedBytes& contents() const { return contents_; }

  // Throws if the contents may differ from what they were. Renaming or removing the file, or
  // renaming another over it, changes nothing.
  void RequireUnchanged() const;

  // Whether `bytes` lie in the mapping.
  bool Maps(std::span<const std::byte> bytes) const;
  // A copy of bytes that do. It is read from the file, so that only the copy becomes resident.
  SharedBytes CopyOf(std::span<const std::byte> bytes) const;
  // Gives up the resident pages of the mapping. They come back if they are read.
  void Evict() const;

 private:
  SharedBytes Read(int64_t offset, int64_t size) const;
  [[noreturn]] void ThrowChanged() const;

  std::string path_;
  platform::Descriptor file_;  // Closed once it has been copied.
  int64_t size_ = 0;
  int64_t modified_ns_ = 0;
  std::shared_ptr<const platform::GuardedMapping> mapping_;
  SharedBytes contents_;
};

// Calls `require_unchanged` before and after `work`. After an error too, which a change explains.
void WhileUnchanged(FunctionRef<void()> require_unchanged, FunctionRef<void()> work);

}  // namespace lamina
