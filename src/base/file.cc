#include "base/file.h"

#include <atomic>
#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "platform/io/files.h"
#include "platform/process/processes.h"

namespace lamina {
namespace {

SharedBytes ReadStream(const platform::Descriptor& file, const std::string& path) {
  constexpr size_t kMaxStreamBytes = size_t{2} << 30;
  const auto [contents, error] = platform::ReadToEnd(file, kMaxStreamBytes);
  if (error == std::errc::file_too_large) ThrowOverLimit("a piped file is larger than 2 GiB");
  if (error) ThrowInvalid("cannot read {}: {}", path, error.message());
  return CopyBytes(contents);
}

std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

// Only a trial tells, and the real file must not be the one that finds out.
bool CanNameUnnamedFiles(const std::string& folder, const std::string& unused_path) {
  const auto [trial, error] = platform::CreateUnnamedFile(folder, 0600);
  if (error || platform::NameFile(trial, unused_path)) return false;
  platform::RemoveFile(unused_path);
  return true;
}

}  // namespace

SharedBytes MapFile(const std::string& path) {
  const auto [file, open_error] = platform::OpenForReading(path);
  if (open_error) ThrowInvalid("cannot open {}: {}", path, open_error.message());
  const platform::FileStatus status = platform::StatusOf(file).value;
  if (status.is_folder) ThrowInvalid("{} is a folder, not a file", path);
  if (!status.is_regular || status.size == 0) return ReadStream(file, path);
  const auto size = static_cast<size_t>(status.size);
  const auto [mapping, map_error] = platform::MapIntoMemory(file, size);
  if (map_error) ThrowInvalid("cannot map {}: {}", path, map_error.message());
  return {{mapping.get(), size}, mapping};
}

SharedBytes CopyBytes(std::string_view bytes) {
  const std::shared_ptr<std::byte> copy = AllocateBytes(std::ssize(bytes));
  if (!bytes.empty()) std::memcpy(copy.get(), bytes.data(), bytes.size());
  return {{copy.get(), bytes.size()}, copy};
}

AtomicFile::AtomicFile(std::string path, int permissions) : path_(std::move(path)) {
  if (const auto [status, absent] = platform::StatusOf(path_); !absent) {
    if (!status.is_regular) {
      Adopt(platform::OpenForWriting(path_));
      return;
    }
    // Replace the file that a link leads to, rather than the link, and open it no wider than it
    // was.
    path_ = platform::RealPath(path_).value_or(path_);
    permissions &= status.permissions;
  }
  static std::atomic<int> serial = 0;
  const std::string folder = FolderOf(path_);
  temporary_path_ =
      fmt::format("{}/.lamina-{}-{}.tmp", folder, platform::CurrentProcessId(), serial++);
  unnamed_ = CanNameUnnamedFiles(folder, temporary_path_);
  Adopt(unnamed_ ? platform::CreateUnnamedFile(folder, permissions)
                 : platform::CreateNewFile(temporary_path_, permissions));
}

AtomicFile::~AtomicFile() {
  if (!temporary_path_.empty()) platform::RemoveFile(temporary_path_);
}

void AtomicFile::Write(std::span<const std::byte> bytes) {
  Require(platform::WriteAll(file_.get(), bytes));
}

void AtomicFile::Close() {
  if (!file_.is_open()) return;
  if (unnamed_) Require(platform::NameFile(file_, temporary_path_));
  Require(file_.Close());
}

void AtomicFile::Commit() {
  Close();
  if (!temporary_path_.empty()) Require(platform::RenameFile(temporary_path_, path_));
  temporary_path_.clear();
}

void AtomicFile::Require(std::error_code error) const {
  if (error) ThrowInvalid("cannot write {}: {}", path_, error.message());
}

void AtomicFile::Adopt(platform::Result<platform::Descriptor> opened) {
  Require(opened.error);
  file_ = std::move(opened.value);
}

AtomicFile& FileSet::Add(std::string path) {
  // An open file has no name for a fatal signal to leave behind, but descriptors are few.
  constexpr size_t kMostOpenFiles = 128;
  if (files_.size() >= kMostOpenFiles) files_.back().Close();
  return files_.emplace_back(std::move(path));
}

void FileSet::Commit() {
  for (AtomicFile& file : files_) file.Close();
  for (AtomicFile& file : files_) file.Commit();
  files_.clear();
}

void WriteFile(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.Write(contents);
  file.Commit();
}

}  // namespace lamina
