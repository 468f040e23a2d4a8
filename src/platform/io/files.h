#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "platform/io/descriptor.h"

// What std::filesystem lacks, and the little that the runtime needs without linking it.
namespace lamina::platform {

struct FileStatus {
  bool is_regular = false;
  bool is_folder = false;
  int64_t size = 0;
  int permissions = 0;
  int64_t modified_ns = 0;  // When its contents last changed, on the system clock.
};

// Follows links.
Result<FileStatus> StatusOf(const std::string& path);
Result<FileStatus> StatusOf(const Descriptor& file);
bool IsReadable(const std::string& path);

// With every link followed; nothing if there is no such file.
std::optional<std::string> RealPath(const std::string& path);

Result<Descriptor> OpenForReading(const std::string& path);
Result<Descriptor> OpenForWriting(const std::string& path);  // It must exist.
Result<Descriptor> CreateNewFile(const std::string& path, int permissions);

// A file in `folder` that has no name, and so vanishes with the process, until NameFile gives it
// one. Not every file system has these, and Android's shell may make them but never name them.
Result<Descriptor> CreateUnnamedFile(const std::string& folder, int permissions);
std::error_code NameFile(const Descriptor& unnamed, const std::string& new_path);

// A file to write and read back, which takes its space from `folder` but has no name there.
Result<Descriptor> CreateScratchFile(const std::string& folder);
// Fills `bytes`, or fails.
std::error_code ReadAt(const Descriptor& file, int64_t offset, std::span<std::byte> bytes);

// A file that lies in no folder.
Result<Descriptor> CreateMemoryFile();
// At most `most_bytes` from the end of a file.
std::string ReadEndOfFile(const Descriptor& file, int64_t most_bytes);

std::error_code RenameFile(const std::string& from, const std::string& to);
void RemoveFile(const std::string& path);
// Sets the time of its last change to now, by the clock that writing uses.
std::error_code Touch(const std::string& path);

// Read-only. The mapping outlives the descriptor and the file's name.
Result<std::shared_ptr<const std::byte>> MapIntoMemory(const Descriptor& file, size_t size);

// Makes a folder and its parents for this user alone. Fails unless files can then be made in it.
std::error_code MakePrivateFolders(const std::string& path);
// Whether this user owns it, and it is not a link.
bool IsOwnFolder(const std::string& path);
uint32_t UserId();

// Makes the file if need be. Its lock holds among processes, and ends with the descriptor.
Result<Descriptor> OpenLockFile(const std::string& path);
bool TryToLock(const Descriptor& file);
std::error_code WaitForLock(const Descriptor& file);  // A signal makes it fail as interrupted.

}  // namespace lamina::platform
