#pragma once

#include "data/sample_source.h"
#include "data/sound/wav_file.h"

namespace lamina {

// A sound, cut into frames of the input's length. The last is filled up with silence. Where that
// length is open, the whole sound is one frame.
class SoundFrames final : public SampleSource {
 public:
  // Throws unless the input has the shape of a waveform.
  SoundFrames(WavFile sound, const PortInfo& input, int rate);

  int64_t size() const override;
  std::vector<std::string> names() const override { return {input_.name}; }
  Sample Read(int64_t index) override;

 private:
  WavFile sound_;
  PortInfo input_;  // With no open dimension.
  int rate_;
  int time_axis_;
};

}  // namespace lamina
