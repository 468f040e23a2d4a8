#pragma once

#include "base/function_ref.h"
#include "ops/forms/window.h"

// The geometry and the reference loops that float and integer pooling share.
namespace lamina {

struct Pooling {
  ImageShape input;
  ChannelOrder order = ChannelOrder::kFirst;
  Window window;

  static Pooling Read(const Operation& op, ChannelOrder order);
  // Without kernel_shape, one window covers the whole of input 0, whose shape must then be static.
  static Pooling ReadOrGlobal(const Operation& op, ChannelOrder order);

  Shape OutputShape() const;
  double flops() const;

  // Visits each output, with its index, in the order of its images, channels and positions.
  void ForEachOutput(FunctionRef<void(ImagePoint at, int64_t index)> visit) const;
  // Visits the index of each input under the window at `at`.
  void ForEachInput(ImagePoint at, FunctionRef<void(int64_t index)> visit) const;
  double Average(ImagePoint at, bool count_include_pad,
                 FunctionRef<double(int64_t index)> read) const;
};

// The output shape of a global pooling.
Shape GloballyPooled(const Shape& input, ChannelOrder order);

}  // namespace lamina
