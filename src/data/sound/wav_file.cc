#include "data/sound/wav_file.h"

#include <speex/speex_resampler.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/checked.h"
#include "data/limits.h"

namespace lamina {
namespace {

template <typename Number>
Number WavField(std::string_view bytes, size_t offset) {
  Number number = 0;
  if (offset + sizeof number > bytes.size()) ThrowInvalid("the WAV header is damaged or cut short");
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

}  // namespace

bool LooksLikeWav(std::string_view contents) {
  return contents.size() >= 12 && contents.starts_with("RIFF") && contents.substr(8, 4) == "WAVE";
}

WavFile::WavFile(std::shared_ptr<const WatchedFile> file) : file_(std::move(file)) {
  // A program that writes to a pipe cannot know the size, and gives 0 or a huge one.
  constexpr size_t kLeastUnknownSize = 0x7F00'0000;
  const std::string_view contents = file_->contents().text();
  for (size_t at = 12; values_.empty();) {
    size_t size = WavField<uint32_t>(contents, at + 4);
    const std::string_view name = contents.substr(at, 4);
    const size_t left = contents.size() - at - 8;
    if (name == "fmt ") ReadFormat(contents.substr(at + 8, size));
    if (name == "data") {
      if (channels_ == 0) ThrowInvalid("the WAV file does not say what format it has");
      if (size == 0 || (size > left && size >= kLeastUnknownSize)) size = left;
      if (size > left) ThrowInvalid("the WAV file is cut short: it has {} of {} bytes", left, size);
      if (size < static_cast<size_t>(channels_) * value_bytes_) ThrowInvalid("the sound is empty");
      values_ = file_->contents().bytes.subspan(at + 8, size);
    }
    at += 8 + size + size % 2;
  }
}

void WavFile::ReadFormat(std::string_view chunk) {
  constexpr uint16_t kIntegers = 1;
  constexpr uint16_t kFloats = 3;
  constexpr uint16_t kExtensible = 0xFFFE;
  auto format = WavField<uint16_t>(chunk, 0);
  if (format == kExtensible) format = WavField<uint16_t>(chunk, 24);
  const auto rate = WavField<uint32_t>(chunk, 4);
  channels_ = WavField<uint16_t>(chunk, 2);
  value_bytes_ = (WavField<uint16_t>(chunk, 14) + 7) / 8;
  is_float_ = format == kFloats;
  const bool is_plain = is_float_ ? value_bytes_ == 4 || value_bytes_ == 8
                                  : format == kIntegers && value_bytes_ >= 1 && value_bytes_ <= 4;
  if (!is_plain) {
    ThrowUnsupported("the WAV file has the encoding {:#x}; save it as plain PCM or floats", format);
  }
  if (channels_ < 1 || channels_ > limits::kMaxSoundChannels || rate < limits::kLeastSampleRate ||
      rate > limits::kMaxSampleRate) {
    ThrowOverLimit("the sound has {} channels at {} Hz, but may have 1 to {} at {} to {} Hz",
                   channels_, rate, limits::kMaxSoundChannels, limits::kLeastSampleRate,
                   limits::kMaxSampleRate);
  }
  rate_ = static_cast<int>(rate);
}

int64_t WavFile::LengthAt(int rate) const {
  return CeilDiv(CheckedMul(std::ssize(values_) / (channels_ * value_bytes_), rate), rate_);
}

float WavFile::ValueAt(const std::byte* bytes) const {
  const std::string_view value(reinterpret_cast<const char*>(bytes), value_bytes_);
  if (is_float_) {
    return value_bytes_ == 4 ? WavField<float>(value, 0)
                             : static_cast<float>(WavField<double>(value, 0));
  }
  if (value_bytes_ == 1) return static_cast<float>(static_cast<int>(bytes[0]) - 128) / 128;
  int32_t widened = 0;
  std::memcpy(reinterpret_cast<char*>(&widened) + 4 - value_bytes_, bytes, value_bytes_);
  return static_cast<float>(widened) * 0x1p-31F;
}

std::vector<float> WavFile::ReadAsStored(int channel, int64_t first, int64_t count) const {
  std::vector<float> sound(count);
  const int64_t present = std::min(count, LengthAt(rate_) - first);
  if (present <= 0) return sound;
  const int64_t step = int64_t{channels_} * value_bytes_;
  SharedBytes stored{values_.subspan(first * step, present * step)};
  if (file_->Maps(stored.bytes)) stored = file_->CopyOf(stored.bytes);
  file_->RequireUnchanged();
  const int mixed = channel == kAllChannels ? channels_ : 1;
  for (int64_t i = 0; i < present; ++i) {
    const std::byte* values = stored.bytes.data() + i * step + std::max(channel, 0) * value_bytes_;
    for (int j = 0; j < mixed; ++j) sound[i] += ValueAt(values + j * value_bytes_);
    sound[i] /= static_cast<float>(mixed);
  }
  return sound;
}

std::vector<float> WavFile::Read(int channel, int rate, int64_t first, int64_t count) const {
  if (rate == rate_) return ReadAsStored(channel, first, count);
  constexpr int kQuality = 7;
  const std::unique_ptr<SpeexResamplerState, void (*)(SpeexResamplerState*)> resampler(
      speex_resampler_init(1, rate_, rate, kQuality, nullptr), speex_resampler_destroy);
  if (resampler == nullptr) ThrowOverLimit("{} Hz cannot be resampled to {} Hz", rate_, rate);
  speex_resampler_skip_zeros(resampler.get());

  // It starts where both rates have a sample, and early enough for the filter to be full.
  const int64_t stored_period = rate_ / std::gcd(rate, rate_);
  const int64_t period = rate / std::gcd(rate, rate_);
  const int64_t reach = speex_resampler_get_input_latency(resampler.get()) + 1;
  const int64_t start = std::max<int64_t>(first / period - CeilDiv(reach, stored_period), 0);
  const int64_t skipped = first - start * period;
  const int64_t present = std::clamp<int64_t>(LengthAt(rate) - first, 0, count);
  const int64_t stored_count = CeilDiv((skipped + present) * stored_period, period) + reach;
  if (stored_count > UINT32_MAX) ThrowOverLimit("the sound is too long to resample at once");
  const std::vector<float> stored = ReadAsStored(channel, start * stored_period, stored_count);

  std::vector<float> sound(skipped + count);
  auto taken = static_cast<uint32_t>(stored_count);
  auto made = static_cast<uint32_t>(skipped + present);
  speex_resampler_process_float(resampler.get(), 0, stored.data(), &taken, sound.data(), &made);
  sound.erase(sound.begin(), sound.begin() + skipped);
  return sound;
}

}  // namespace lamina
