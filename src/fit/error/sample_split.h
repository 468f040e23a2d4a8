#pragma once

#include <vector>

#include "fit/host.h"
#include "lamina/data.h"

namespace lamina::fit {

// Some of the user's samples, in the order in which to run them.
class SamplePart {
 public:
  struct Entry {
    int64_t index = 0;
    bool starts_stream = true;  // State is reset before it.
  };

  SamplePart() = default;
  SamplePart(std::shared_ptr<Samples> samples, std::vector<Entry> entries)
      : samples_(std::move(samples)), entries_(std::move(entries)) {}

  int64_t size() const { return std::ssize(entries_); }
  Tensors Read(int64_t place) const { return samples_->Read(entries_[place].index); }
  // Readies the module to run the sample at `place`, once it has run those before.
  void Feed(Module& module, int64_t place, const Tensors& sample) const;

 private:
  std::shared_ptr<Samples> samples_;
  std::vector<Entry> entries_;
};

// Made before anything runs. Nothing is chosen by the held-out part.
struct SampleSplit {
  SamplePart working;
  SamplePart held_out;
};

// The same samples always give the same split. A model with state gets whole stretches.
SampleSplit SplitSamples(const std::shared_ptr<Samples>& samples, bool has_state);

}  // namespace lamina::fit
