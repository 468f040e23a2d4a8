#pragma once

#include <array>

#include "base/function_ref.h"
#include "ops/op.h"

namespace lamina {

// The most that a spatial size, window extent, stride or pad may be. It keeps all arithmetic on
// positions far from overflow.
inline constexpr int64_t kMaxWindowSize = int64_t{1} << 30;

// How a convolution or pooling window moves along one spatial axis, with auto_pad and ceil_mode
// resolved. Output position o reads inputs o * stride - pad_begin + tap * dilation. Where `input`
// is unknown, so is `output`, and automatic pads read 0.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;  // As declared: under ceil_mode the last window may reach further.

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  int64_t first_input(int64_t position) const { return position * stride - pad_begin; }

  // Taps [first_tap, end_tap) of the window at `position` fall inside the input. There may be none.
  int64_t first_tap(int64_t position) const { return TapsBefore(position, 0); }
  int64_t end_tap(int64_t position) const { return TapsBefore(position, input); }
  // What an average divides by with count_include_pad: the taps on the input or its declared pads.
  int64_t padded_taps(int64_t position) const { return TapsBefore(position, input + pad_end); }
  // The inputs that the windows at `positions` read, which must not be empty.
  RowRange InputsOf(RowRange positions) const;
  int64_t TapsInside() const;  // Over all positions.

 private:
  int64_t TapsBefore(int64_t position, int64_t limit) const {
    const int64_t room = limit - first_input(position);
    if (room <= 0) return 0;
    return room >= extent() ? kernel : CeilDiv(room, dilation);
  }
};

// A window over any number of spatial axes.
struct Window {
  int rank = 0;
  std::array<WindowAxis, Shape::kMaxRank> axes;

  // One field of every axis, such as &WindowAxis::output.
  Shape Sizes(int64_t WindowAxis::*field) const;
  int64_t Count(int64_t WindowAxis::*field) const { return Sizes(field).element_count(); }

  // Calls `visit` for each tap of the window at `position` that falls inside the input. Position,
  // tap and input are row-major indices into the output, the kernel and the input.
  void ForEachTap(int64_t position, FunctionRef<void(int64_t tap, int64_t input)> visit) const;
  // A transposed convolution's window, as that of the convolution which it is the transpose of.
  Window Reversed() const;
};

// These check and resolve auto_pad, ceil_mode, dilations, pads, strides and, for the second,
// output_padding and output_shape. `input` and `kernel` hold the spatial sizes alone, and any of
// them, or the input's rank, may be unknown.
Window ReadWindow(const Attributes& attributes, const Shape& input, const Shape& kernel);
Window ReadTransposedWindow(const Attributes& attributes, const Shape& input, const Shape& kernel);

// Where an image keeps its channels: before its spatial axes, as in ONNX, or after them.
enum class ChannelOrder { kFirst, kLast };

inline ChannelOrder FusedInputOrder(const Attributes& attributes) {
  return attributes.Flag("planar_input") ? ChannelOrder::kFirst : ChannelOrder::kLast;
}

struct ImageShape {
  int64_t batch = kUnknownDim;
  int64_t channels = kUnknownDim;
  Shape spatial = Shape::UnknownRank();

  static ImageShape Of(const Shape& shape, ChannelOrder order);  // Throws below rank 3.
  Shape ToShape(ChannelOrder order) const;
};

struct ImagePoint {
  int64_t image = 0;
  int64_t channel = 0;
  int64_t position = 0;  // Row-major, over all spatial axes.
};

// Finds elements of a dense image.
class ImageIndex {
 public:
  ImageIndex(const ImageShape& image, ChannelOrder order);
  ImageIndex(const Shape& shape, ChannelOrder order)
      : ImageIndex(ImageShape::Of(shape, order), order) {}

  int64_t operator()(ImagePoint at) const {
    return at.image * image_stride_ + at.channel * channel_stride_ + at.position * position_stride_;
  }

 private:
  int64_t image_stride_;
  int64_t channel_stride_;
  int64_t position_stride_;
};

// A fused convolution or pooling operation, seen in two dimensions: with one spatial axis, the
// height is 1. For lamina.ConvTranspose the roles swap: input position i adds to outputs
// i * stride - pad_begin + tap * dilation.
struct ImageWindow {
  int64_t batch = 1;
  int64_t input_channels = 1;
  int64_t output_channels = 1;
  int64_t groups = 1;
  WindowAxis height;
  WindowAxis width;
};

// For any operation whose shape rule has accepted it, of lamina.Conv, lamina.ConvTranspose,
// lamina.MaxPool, lamina.AveragePool or their quantised forms. Channels and kernel sizes are taken
// from the weights, so they are known even where the input's shape is not. Where a pooling window
// covers no input, the maximum is the type's lowest value (-infinity for floats) and the average is
// 0.
ImageWindow ReadImageWindow(const Operation& op);

// The values that a pooling or depthwise kernel reads if it skips the padding, which on small
// images is much of each window.
double TapsInsideImage(const Operation& op);

// OpDef::input_rows for the image, input 0, of a fused convolution or pooling operation.
std::optional<RowRange> WindowInputRows(const Operation& op, int input, RowRange rows);
RowPace WindowRowPace(const Operation& op);

}  // namespace lamina
