#include "data/sample_source.h"

#include <algorithm>

#include "base/error.h"

namespace lamina {
namespace {

class JoinedSources final : public SampleSource {
 public:
  explicit JoinedSources(std::vector<LabelledSource> parts) : parts_(std::move(parts)) {
    const LabelledSource& longest = *std::max_element(
        parts_.begin(), parts_.end(),
        [](const auto& a, const auto& b) { return a.source->size() < b.source->size(); });
    longest_ = longest.source.get();
    for (const auto& [label, source] : parts_) {
      if (source->size() != 1 && source->size() != size()) {
        ThrowInvalid("{} has {} samples, but {} has {}", longest.label, size(), label,
                     source->size());
      }
      for (const std::string& name : source->names()) {
        if (std::count(names_.begin(), names_.end(), name) > 0) {
          ThrowInvalid("input '{}' is given twice", name);
        }
        names_.push_back(name);
      }
    }
  }

  int64_t size() const override { return longest_->size(); }
  std::vector<std::string> names() const override { return names_; }
  int64_t file_of(int64_t index) const override { return longest_->file_of(index); }

  Sample Read(int64_t index) override {
    if (index < 0 || index >= size()) {
      ThrowInvalid("there is no sample {}; the data has {}", index, size());
    }
    Sample sample;
    for (const auto& [label, source] : parts_) {
      try {
        sample.merge(source->Read(source->size() == 1 ? 0 : index));
      } catch (const Error& error) {
        RethrowWithContext(error, label);
      }
    }
    return sample;
  }

 private:
  std::vector<LabelledSource> parts_;
  const SampleSource* longest_;
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<SampleSource> SideBySide(std::vector<LabelledSource> parts) {
  return std::make_unique<JoinedSources>(std::move(parts));
}

}  // namespace lamina
