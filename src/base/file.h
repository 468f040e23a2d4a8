#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "platform/io/descriptor.h"

namespace lamina {

// Read-only bytes, with whatever keeps them alive.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;

  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
};

// Maps a regular file, or reads a pipe to its end. Errors name the path.
SharedBytes MapFile(const std::string& path);

// A copy that is aligned like a mapped file.
SharedBytes CopyBytes(std::string_view bytes);

// Writes a file whole or not at all. The bytes go to a file with no name, which only Commit gives
// one, so neither an error nor a fatal signal leaves anything behind or spoils an existing file.
// Where the system does not allow that, they go to a hidden file, which a fatal signal leaves.
// A path that is a device or a pipe is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path, int permissions = 0666);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void Write(std::span<const std::byte> bytes);
  void Write(std::string_view text) { Write(std::as_bytes(std::span(text))); }
  // Ends the writing, and leaves only the renaming to Commit.
  void Close();
  void Commit();

 private:
  void Require(std::error_code error) const;
  void Adopt(platform::Result<platform::Descriptor> opened);

  std::string path_;
  std::string temporary_path_;  // Empty when writing directly.
  bool unnamed_ = false;
  platform::Descriptor file_;
};

// Files that belong together: none replaces an earlier one until all have been written.
class FileSet {
 public:
  AtomicFile& Add(std::string path);  // To be written before the next is added.
  void Commit();

 private:
  std::deque<AtomicFile> files_;
};

void WriteFile(const std::string& path, std::string_view contents);

}  // namespace lamina
