#pragma once

#include <cstdint>

// What the readers of images, sounds and arrays accept. docs/limits.md lists these.
namespace lamina::limits {

inline constexpr int64_t kMaxImageSide = 65'535;
inline constexpr int64_t kMaxImagePixels = 1 << 28;
inline constexpr int64_t kMaxImageFileBytes = 1 << 30;
inline constexpr int kMaxJpegScans = 500;

inline constexpr int kLeastSampleRate = 1'000;
inline constexpr int kMaxSampleRate = 768'000;
inline constexpr int kMaxSoundChannels = 256;
inline constexpr int64_t kMaxSoundLength = 1 << 28;  // Of what one run takes.

inline constexpr int64_t kMaxArchiveEntries = 65'536;
inline constexpr int64_t kMaxInflatedBytes = int64_t{64} << 30;

inline constexpr int64_t kMaxFolderEntries = 2'000'000;

}  // namespace lamina::limits
