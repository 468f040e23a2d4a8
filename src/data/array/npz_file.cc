#include "data/array/npz_file.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "base/stop_signal.h"
#include "data/limits.h"
#include "platform/io/files.h"

namespace lamina {
namespace {

using ZipHandle = std::unique_ptr<void, int (*)(unzFile)>;

void RequireZip(bool is_whole) {
  if (!is_whole) ThrowInvalid("the .npz archive is damaged or cut short");
}

ZipHandle OpenZip(const std::string& path) {
  ZipHandle zip(unzOpen64(path.c_str()), unzClose);
  RequireZip(zip != nullptr);
  return zip;
}

class InflatedEntry {
 public:
  InflatedEntry(std::string path, unz64_file_pos position, int64_t size)
      : path_(std::move(path)), position_(position), size_(size) {}

  SharedBytes Read(int64_t offset, int64_t size) {
    if (!scratch_.is_open()) Start();
    while (inflated_ < offset + size) InflateMore();
    const std::shared_ptr<std::byte> copy = AllocateBytes(size);
    const std::span<std::byte> bytes(copy.get(), size);
    RequireScratch(platform::ReadAt(scratch_, offset, bytes));
    return {bytes, copy};
  }

 private:
  void Start() {
    zip_ = OpenZip(path_);
    RequireZip(unzGoToFilePos64(zip_.get(), &position_) == UNZ_OK &&
               unzOpenCurrentFile(zip_.get()) == UNZ_OK);
    std::error_code error;
    folder_ = std::filesystem::temp_directory_path(error);
    RequireScratch(error);
    const auto free_bytes = static_cast<int64_t>(std::filesystem::space(folder_, error).available);
    if (!error && size_ > free_bytes) {
      ThrowOverLimit("inflating it takes {}, but {} has {} free; set TMPDIR to another folder",
                     FormatBytes(size_), folder_, FormatBytes(free_bytes));
    }
    auto [scratch, scratch_error] = platform::CreateScratchFile(folder_);
    RequireScratch(scratch_error);
    scratch_ = std::move(scratch);
  }

  void InflateMore() {
    PollStop();
    std::vector<std::byte> chunk(256 << 10);
    const int count = unzReadCurrentFile(zip_.get(), chunk.data(), chunk.size());
    RequireZip(count > 0);
    // Closing compares the checksum.
    RequireZip(inflated_ + count < size_ || unzCloseCurrentFile(zip_.get()) == UNZ_OK);
    RequireScratch(platform::WriteAll(scratch_.get(), std::span(chunk).first(count)));
    inflated_ += count;
  }

  void RequireScratch(std::error_code error) const {
    if (error) ThrowInvalid("cannot inflate it in the folder '{}': {}", folder_, error.message());
  }

  std::string path_;
  unz64_file_pos position_;
  int64_t size_;
  ZipHandle zip_{nullptr, unzClose};
  std::string folder_;
  platform::Descriptor scratch_;
  int64_t inflated_ = 0;
};

StoredBytes CurrentEntry(const ZipHandle& zip, const unz_file_info64& info, const std::string& path,
                         const std::shared_ptr<const WatchedFile>& file) {
  if ((info.flag & 1) != 0 ||
      (info.compression_method != 0 && info.compression_method != Z_DEFLATED)) {
    ThrowUnsupported("the archive is encrypted, or compressed in a way that NumPy does not use");
  }
  const auto size = static_cast<int64_t>(info.uncompressed_size);
  if (info.compression_method == 0) {
    RequireZip(unzOpenCurrentFile(zip.get()) == UNZ_OK);
    const uint64_t offset = unzGetCurrentFileZStreamPos64(zip.get());
    const uint64_t file_size = file->contents().bytes.size();
    RequireZip(offset <= file_size && info.uncompressed_size <= file_size - offset);
    return BytesInFile(file, static_cast<int64_t>(offset), size);
  }
  if (info.uncompressed_size > limits::kMaxInflatedBytes) {
    ThrowOverLimit("a compressed array may have at most {}; save it with numpy.savez",
                   FormatBytes(limits::kMaxInflatedBytes));
  }
  unz64_file_pos position{};
  RequireZip(unzGetFilePos64(zip.get(), &position) == UNZ_OK);
  const auto entry = std::make_shared<InflatedEntry>(path, position, size);
  return {size, [entry, file](int64_t offset, int64_t count) {
            SharedBytes bytes;
            WhileUnchanged([&] { file->RequireUnchanged(); },
                           [&] { bytes = entry->Read(offset, count); });
            return bytes;
          }};
}

}  // namespace

bool LooksLikeZip(std::string_view contents) { return contents.starts_with("PK\3\4"); }

std::map<std::string, StoredBytes> OpenNpz(const std::string& path,
                                           const std::shared_ptr<const WatchedFile>& file) {
  constexpr std::string_view kSuffix = ".npy";
  if (!platform::StatusOf(path).value.is_regular)
    ThrowInvalid("an archive cannot come from a pipe");
  const ZipHandle zip = OpenZip(path);
  std::map<std::string, StoredBytes> arrays;
  int64_t entries = 0;
  int status = unzGoToFirstFile(zip.get());
  for (; status == UNZ_OK; status = unzGoToNextFile(zip.get())) {
    if (++entries > limits::kMaxArchiveEntries) {
      ThrowOverLimit("an archive may have at most {} entries", limits::kMaxArchiveEntries);
    }
    unz_file_info64 info{};
    std::array<char, 4096> text{};
    RequireZip(unzGetCurrentFileInfo64(zip.get(), &info, text.data(), text.size() - 1, nullptr, 0,
                                       nullptr, 0) == UNZ_OK);
    std::string_view name = text.data();
    if (!name.ends_with(kSuffix)) continue;
    name.remove_suffix(kSuffix.size());
    arrays.emplace(name, CurrentEntry(zip, info, path, file));
  }
  RequireZip(status == UNZ_END_OF_LIST_OF_FILE);
  if (arrays.empty()) {
    ThrowInvalid(
        "it is a zip archive without arrays, such as a .pt file; save one with numpy.save");
  }
  return arrays;
}

}  // namespace lamina
