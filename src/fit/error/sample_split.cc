#include "fit/error/sample_split.h"

#include <algorithm>
#include <random>

#include "base/error.h"

namespace lamina::fit {
namespace {

struct Stretch {
  int64_t first = 0;
  int64_t count = 0;
};

std::vector<Stretch> Stretches(const Samples& samples, bool has_state) {
  std::vector<Stretch> stretches;
  for (int64_t index = 0; index < samples.size(); ++index) {
    const bool goes_on =
        has_state && index > 0 && samples.file_of(index) == samples.file_of(index - 1);
    if (!goes_on) stretches.push_back({index});
    ++stretches.back().count;
  }
  // Files of one frame each would never put the state to use.
  if (has_state && std::ssize(stretches) == samples.size()) return {{0, samples.size()}};
  // Folders are often sorted by class. std::shuffle differs among standard libraries.
  std::mt19937_64 random;
  for (size_t left = stretches.size(); left > 1; --left) {
    std::swap(stretches[left - 1], stretches[random() % left]);
  }
  return stretches;
}

// Ranges gain little from more, while the proof gains from every sample.
int64_t WorkingCount(int64_t count, bool has_state) {
  const int64_t enough = has_state ? 4096 : std::clamp<int64_t>(count / 4, 128, 512);
  return std::min(count / 2, enough);
}

}  // namespace

void SamplePart::Feed(Module& module, int64_t place, const Tensors& sample) const {
  if (entries_[place].starts_stream) module.ResetState();
  SetInputs(module, sample);
}

SampleSplit SplitSamples(const std::shared_ptr<Samples>& samples, bool has_state) {
  if (samples->size() < 2) {
    ThrowInvalid(
        "there {}, but fitting needs one to calibrate with and one to check on; give "
        "some hundreds",
        samples->size() == 1 ? "is only 1 sample" : "are no samples");
  }
  std::vector<SamplePart::Entry> entries;
  for (const auto& [first, count] : Stretches(*samples, has_state)) {
    for (int64_t index = first; index < first + count; ++index) {
      entries.push_back({index, index == first});
    }
  }
  const auto middle = entries.begin() + WorkingCount(samples->size(), has_state);
  middle->starts_stream = true;
  return {{samples, {entries.begin(), middle}}, {samples, {middle, entries.end()}}};
}

}  // namespace lamina::fit
