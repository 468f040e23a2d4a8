#pragma once

#include <vector>

#include "base/watched_file.h"

namespace lamina {

bool LooksLikeWav(std::string_view contents);

// An uncompressed WAV file, of which any stretch can be read at any rate.
class WavFile {
 public:
  explicit WavFile(std::shared_ptr<const WatchedFile> file);

  int rate() const { return rate_; }
  int channels() const { return channels_; }
  int64_t LengthAt(int rate) const;

  static constexpr int kAllChannels = -1;  // Their mean.
  // Values from -1 to 1, and 0 past the end. Stretches join as if the whole had been resampled.
  std::vector<float> Read(int channel, int rate, int64_t first, int64_t count) const;

 private:
  void ReadFormat(std::string_view chunk);
  std::vector<float> ReadAsStored(int channel, int64_t first, int64_t count) const;
  float ValueAt(const std::byte* bytes) const;

  std::shared_ptr<const WatchedFile> file_;
  std::span<const std::byte> values_;
  int rate_ = 0;
  int channels_ = 0;
  int value_bytes_ = 0;
  bool is_float_ = false;
};

}  // namespace lamina
