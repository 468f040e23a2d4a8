#include "data/image/image_file.h"

#include <zlib.h>

#include <algorithm>

#include "base/error.h"
#include "data/limits.h"

namespace lamina {
namespace {

constexpr std::string_view kPngMark = "\x89PNG\r\n\x1a\n";
constexpr std::string_view kJpegMark = "\xFF\xD8\xFF";

// 0 past the end.
uint64_t NumberInImage(std::string_view bytes, uint64_t offset, int size, bool big_endian = true) {
  uint64_t number = 0;
  for (int i = 0; i < size && offset + size <= bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[offset + (big_endian ? i : size - 1 - i)]);
  }
  return number;
}

// Anything unreadable is upright, as it is to viewers.
int ExifOrientation(std::string_view tiff) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kEntryBytes = 12;
  const auto number_at = [tiff](uint64_t offset, int size) {
    return NumberInImage(tiff, offset, size, tiff.starts_with("MM"));
  };
  const uint64_t directory = number_at(4, 4);
  for (uint64_t index = 0, count = number_at(directory, 2); index < count; ++index) {
    const uint64_t entry = directory + 2 + index * kEntryBytes;
    if (entry >= tiff.size()) break;
    if (number_at(entry, 2) != kOrientationTag) continue;
    const uint64_t orientation = number_at(entry + 8, 2);
    if (orientation >= 1 && orientation <= 8) return static_cast<int>(orientation);
  }
  return 1;
}

// A chunk is a length, a name, its contents and a checksum.
int CheckPngChunks(std::string_view rest) {
  int orientation = 1;
  while (true) {
    const uint64_t length = NumberInImage(rest, 0, 4);
    if (length + 12 > rest.size()) ThrowInvalid("the PNG image is cut short");
    const std::string_view chunk = rest.substr(4, length + 4);
    if (chunk.starts_with("IEND")) return orientation;
    const bool is_needed = chunk.front() <= 'Z';
    if (is_needed && crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()) !=
                         NumberInImage(rest, length + 8, 4)) {
      ThrowInvalid("the PNG image is damaged: a checksum is wrong");
    }
    if (chunk.starts_with("eXIf")) orientation = ExifOrientation(chunk.substr(4));
    rest.remove_prefix(length + 12);
  }
}

// A table counts its codes of each length, and then lists them. The decoder trusts the counts.
void CheckHuffmanTables(std::string_view tables) {
  constexpr int kLengths = 16;
  while (!tables.empty()) {
    uint64_t codes = 0;
    for (int length = 1; length <= kLengths; ++length) codes += NumberInImage(tables, length, 1);
    if (codes > 256 || 1 + kLengths + codes > tables.size()) {
      ThrowInvalid("the JPEG image is damaged: a table of codes is too long");
    }
    tables.remove_prefix(1 + kLengths + codes);
  }
}

int CheckJpegSegments(std::string_view contents) {
  enum Marker : uint8_t {
    kTables = 0xC4,
    kRestart = 0xD0,
    kEnd = 0xD9,
    kScan = 0xDA,
    kExif = 0xE1
  };
  constexpr std::string_view kExifMark("Exif\0\0", 6);
  int orientation = 1;
  int scans = 0;
  for (size_t at = 0; (at = contents.find('\xFF', at)) != std::string_view::npos;) {
    const uint64_t marker = NumberInImage(contents, ++at, 1);
    if (marker == kEnd && scans > 0) return orientation;
    const bool has_segment = marker > 1 && marker != 0xFF && (marker < kRestart || marker > kEnd);
    if (!has_segment) continue;
    const uint64_t length = std::max<uint64_t>(NumberInImage(contents, at + 1, 2), 2);
    if (at + 1 + length > contents.size()) break;
    const std::string_view segment = contents.substr(at + 3, length - 2);
    if (marker == kTables) CheckHuffmanTables(segment);
    if (marker == kExif && segment.starts_with(kExifMark)) {
      orientation = ExifOrientation(segment.substr(kExifMark.size()));
    }
    if (marker == kScan && ++scans > limits::kMaxJpegScans) {
      ThrowOverLimit("a JPEG image may have at most {} scans", limits::kMaxJpegScans);
    }
    at += 1 + length;
  }
  ThrowInvalid("the JPEG image is cut short");
}

}  // namespace

bool LooksLikeImage(std::string_view contents) {
  return contents.starts_with(kPngMark) || contents.starts_with(kJpegMark);
}

int CheckImageFile(std::string_view contents) {
  if (std::ssize(contents) > limits::kMaxImageFileBytes) {
    ThrowOverLimit("an image file may have at most {}", FormatBytes(limits::kMaxImageFileBytes));
  }
  return contents.starts_with(kPngMark) ? CheckPngChunks(contents.substr(kPngMark.size()))
                                        : CheckJpegSegments(contents);
}

}  // namespace lamina
