#include "data/sound/sound_frames.h"

#include <algorithm>
#include <cmath>

#include "base/tensor/dtype.h"
#include "base/tensor/ports.h"
#include "data/limits.h"

namespace lamina {
namespace {

// The one axis that is long or open. The others count a batch, or at most two channels.
int TimeAxisOf(const PortInfo& input) {
  const Shape& shape = input.shape;
  std::vector<int> axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_batch = axis == 0 && shape.rank() > 1;
    if (shape[axis] > 2 || (!IsKnown(shape[axis]) && !is_batch)) axes.push_back(axis);
  }
  const auto is_open = [&](int axis) { return !IsKnown(shape[axis]); };
  const bool has_one =
      axes.size() == 1 || (!axes.empty() && std::all_of(axes.begin(), axes.end(), is_open));
  if (has_one && (IsFloat(input.dtype) || input.dtype == DType::kInt16)) {
    const int64_t channels =
        WithOpenDimsAsOne(shape).element_count() / std::max<int64_t>(shape[axes.back()], 1);
    if (channels == 1 || channels == 2) return axes.back();
  }
  ThrowInvalid(
      "input '{}' is {} {}, which is no waveform; floats or int16 such as 1x16000 are needed. If "
      "the model takes features, give those as arrays",
      input.name, DTypeName(input.dtype), DeclaredShape(input));
}

}  // namespace

SoundFrames::SoundFrames(WavFile sound, const PortInfo& input, int rate)
    : sound_(std::move(sound)), input_(input), rate_(rate) {
  if (!input_.shape.has_rank()) input_.shape = {1, kUnknownDim};
  time_axis_ = TimeAxisOf(input_);
  int64_t& length = input_.shape[time_axis_];
  if (!IsKnown(length)) {
    const DimRange range = input.ranges.empty() ? DimRange() : input.ranges[time_axis_];
    length = std::max<int64_t>(std::clamp(sound_.LengthAt(rate), range.least, range.most), 1);
  }
  if (length > limits::kMaxSoundLength) {
    ThrowOverLimit("one run would take {} samples of sound, and the most is {}", length,
                   limits::kMaxSoundLength);
  }
  input_.shape = WithOpenDimsAsOne(input_.shape);
}

int64_t SoundFrames::size() const {
  return CeilDiv(sound_.LengthAt(rate_), input_.shape[time_axis_]);
}

Sample SoundFrames::Read(int64_t index) {
  Tensor frame = Tensor::Uninitialized(input_.dtype, input_.shape);
  const int64_t length = input_.shape[time_axis_];
  const int64_t channels = input_.shape.element_count() / length;
  const int64_t step = DenseStrides(input_.shape)[time_axis_];
  for (int channel = 0; channel < channels; ++channel) {
    const int stored = channels == sound_.channels() ? channel : WavFile::kAllChannels;
    const std::vector<float> values = sound_.Read(stored, rate_, index * length, length);
    const int64_t first = step == 1 ? channel * length : channel;
    for (int64_t i = 0; i < length; ++i) {
      StoreFromDouble(input_.dtype, frame.data(), first + i * step,
                      IsFloat(input_.dtype) ? values[i] : std::round(values[i] * 32768));
    }
  }
  return {{input_.name, frame}};
}

}  // namespace lamina
