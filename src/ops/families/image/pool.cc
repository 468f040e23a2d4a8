#include "ops/families/image/pool.h"
#include "base/stop_signal.h"

#include <algorithm>

namespace lamina {

Pooling Pooling::Read(const Operation& op, ChannelOrder order) {
  const Shape kernel(op.attrs->Ints("kernel_shape"));
  if (kernel.rank() == 0) ThrowInvalid("the attribute 'kernel_shape' is missing");
  if (!kernel.is_static()) ThrowInvalid("kernel_shape has a negative value");
  const ImageShape input = ImageShape::Of(op.input(0).shape, order);
  return {input, order, ReadWindow(*op.attrs, input.spatial, kernel)};
}

Pooling Pooling::ReadOrGlobal(const Operation& op, ChannelOrder order) {
  if (op.attrs->Has("kernel_shape")) return Read(op, order);
  const TensorView& x = op.input(0);
  Pooling pooling{.order = order};
  pooling.input =
      x.rank() == 2 ? ImageShape{x.shape[0], x.shape[1]} : ImageShape::Of(x.shape, order);
  const int64_t positions = x.rank() == 2 ? 1 : pooling.input.spatial.element_count();
  pooling.input.spatial = {positions};
  pooling.window.rank = 1;
  pooling.window.axes[0] = {.input = positions, .kernel = std::max<int64_t>(positions, 1)};
  return pooling;
}

Shape Pooling::OutputShape() const {
  return ImageShape{input.batch, input.channels, window.Sizes(&WindowAxis::output)}.ToShape(order);
}

double Pooling::flops() const {
  return static_cast<double>(OutputShape().element_count()) * window.Count(&WindowAxis::kernel);
}

void Pooling::ForEachOutput(FunctionRef<void(ImagePoint, int64_t)> visit) const {
  const ImageIndex index(OutputShape(), order);
  const int64_t positions = window.Count(&WindowAxis::output);
  for (ImagePoint at; at.image < input.batch; ++at.image) {
    for (at.channel = 0; at.channel < input.channels; ++at.channel) {
      PollStop(positions);
      for (at.position = 0; at.position < positions; ++at.position) visit(at, index(at));
    }
  }
}

void Pooling::ForEachInput(ImagePoint at, FunctionRef<void(int64_t)> visit) const {
  const ImageIndex index(input, order);
  window.ForEachTap(at.position, [&](int64_t /*tap*/, int64_t position) {
    visit(index({at.image, at.channel, position}));
  });
}

double Pooling::Average(ImagePoint at, bool count_include_pad,
                        FunctionRef<double(int64_t)> read) const {
  double sum = 0;
  int64_t count = 0;
  ForEachInput(at, [&](int64_t index) {
    sum += read(index);
    ++count;
  });
  if (count == 0) return 0;
  if (count_include_pad) {
    count = 1;
    for (int index = window.rank - 1; index >= 0; --index) {
      const WindowAxis& axis = window.axes[index];
      count *= axis.padded_taps(at.position % axis.output);
      at.position /= axis.output;
    }
  }
  return sum / static_cast<double>(count);
}

Shape GloballyPooled(const Shape& input, ChannelOrder order) {
  if (!input.has_rank() || input.rank() == 2) return input;
  ImageShape image = ImageShape::Of(input, order);
  image.spatial = FilledShape(image.spatial.rank(), 1);
  return image.ToShape(order);
}

}  // namespace lamina
