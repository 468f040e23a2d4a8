#include "ops/forms/window.h"

#include <algorithm>

#include "ops/fused.h"

namespace lamina {
namespace {

enum class AutoPad { kExplicit, kValid, kSameUpper, kSameLower };

AutoPad ReadAutoPad(const Attributes& attributes) {
  const std::string_view name = attributes.String("auto_pad", "NOTSET");
  if (name == "NOTSET" || name.empty()) return AutoPad::kExplicit;
  if (name == "VALID") return AutoPad::kValid;
  if (name == "SAME_UPPER") return AutoPad::kSameUpper;
  if (name == "SAME_LOWER") return AutoPad::kSameLower;
  ThrowInvalid("auto_pad is '{}', and must be NOTSET, VALID, SAME_UPPER or SAME_LOWER", name);
}

bool IsSamePadding(AutoPad mode) {
  return mode == AutoPad::kSameUpper || mode == AutoPad::kSameLower;
}

int64_t CheckWindowSize(std::string_view what, int64_t size, int64_t least) {
  if (size < least) ThrowInvalid("{} is {}, and must be at least {}", what, size, least);
  if (size > kMaxWindowSize) {
    ThrowOverLimit("{} is {}, and may be at most {}", what, size, kMaxWindowSize);
  }
  return size;
}

// Entry `index` of a list that is absent or has `count` entries. The default is the least allowed.
int64_t WindowEntry(const Attributes& attributes, std::string_view name, int count, int index,
                    int64_t least) {
  const std::span<const int64_t> values = attributes.Ints(name);
  if (values.empty()) return least;
  if (std::ssize(values) != count) {
    ThrowInvalid("{} has {} values, and needs {}", name, values.size(), count);
  }
  return CheckWindowSize(name, values[index], least);
}

// Everything but automatic pads and the output's size.
Window ReadDeclaredWindow(const Attributes& attributes, const Shape& input, const Shape& kernel) {
  Window window{.rank = kernel.rank()};
  if (window.rank == 0) ThrowInvalid("the window has no axes");
  if (input.has_rank() && input.rank() != window.rank) {
    ThrowInvalid("the input has {} spatial axes, but the window has {}", input.rank(), window.rank);
  }
  const bool has_pads = ReadAutoPad(attributes) == AutoPad::kExplicit;
  for (int index = 0; index < window.rank; ++index) {
    WindowAxis& axis = window.axes[index];
    axis.input = input.has_rank() ? input[index] : kUnknownDim;
    axis.output = kUnknownDim;
    axis.kernel = IsKnown(kernel[index]) ? kernel[index] : kUnknownDim;
    axis.stride = WindowEntry(attributes, "strides", window.rank, index, 1);
    axis.dilation = WindowEntry(attributes, "dilations", window.rank, index, 1);
    if (has_pads) {
      axis.pad_begin = WindowEntry(attributes, "pads", 2 * window.rank, index, 0);
      axis.pad_end = WindowEntry(attributes, "pads", 2 * window.rank, window.rank + index, 0);
    }
    if (IsKnown(axis.input)) CheckWindowSize("a spatial size", axis.input, 0);
    if (IsKnown(axis.kernel)) {
      CheckWindowSize("the kernel's size", axis.kernel, 1);
      CheckWindowSize("the dilated kernel's size", axis.extent(), 1);
    }
  }
  return window;
}

void SplitPadding(int64_t total, bool odd_one_at_end, WindowAxis& axis) {
  total = std::max<int64_t>(total, 0);
  axis.pad_begin = odd_one_at_end ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
}

int64_t WindowPositions(const WindowAxis& axis, bool ceil_mode) {
  const int64_t padded = axis.input + axis.pad_begin + axis.pad_end;
  const int64_t reach = padded - axis.extent() + axis.stride + (ceil_mode ? axis.stride - 1 : 0);
  if (reach < 0 && axis.input > 0) {
    ThrowInvalid("a window of {} does not fit in a padded size of {}", axis.extent(), padded);
  }
  int64_t positions = std::max<int64_t>(reach, 0) / axis.stride;
  // Rounding up must not add a window that starts beyond the input.
  if (ceil_mode && positions > 0 && axis.first_input(positions - 1) >= axis.input) --positions;
  return positions;
}

void VisitTapsFrom(const Window& window, const Shape& position, int index, int64_t tap,
                   int64_t input, FunctionRef<void(int64_t, int64_t)> visit) {
  const WindowAxis& axis = window.axes[index];
  const int64_t start = input * axis.input + axis.first_input(position[index]);
  const int64_t end = axis.end_tap(position[index]);
  for (int64_t step = axis.first_tap(position[index]); step < end; ++step) {
    const int64_t next_tap = tap * axis.kernel + step;
    const int64_t next_input = start + step * axis.dilation;
    if (index + 1 == window.rank) {
      visit(next_tap, next_input);
    } else {
      VisitTapsFrom(window, position, index + 1, next_tap, next_input, visit);
    }
  }
}

ImageWindow GlobalImageWindow(ImageWindow image, const Shape& spatial) {
  const auto whole = [](int64_t size) {
    return WindowAxis{.input = size, .kernel = size != 0 ? size : 1};
  };
  if (spatial.rank() == 2) image.height = whole(spatial[0]);
  image.width = whole(spatial.has_rank() ? spatial.back() : kUnknownDim);
  return image;
}

}  // namespace

RowRange WindowAxis::InputsOf(RowRange positions) const {
  return {std::clamp<int64_t>(first_input(positions.begin), 0, input),
          std::clamp<int64_t>(first_input(positions.end - 1) + extent(), 0, input)};
}

int64_t WindowAxis::TapsInside() const {
  int64_t taps = 0;
  for (int64_t position = 0; position < output; ++position) {
    taps += end_tap(position) - first_tap(position);
  }
  return taps;
}

double TapsInsideImage(const Operation& op) {
  const ImageWindow window = ReadImageWindow(op);
  return static_cast<double>(window.batch) * window.output_channels * window.height.TapsInside() *
         window.width.TapsInside();
}

Shape Window::Sizes(int64_t WindowAxis::*field) const {
  Shape sizes;
  for (int index = 0; index < rank; ++index) sizes.push_back(axes[index].*field);
  return sizes;
}

void Window::ForEachTap(int64_t position, FunctionRef<void(int64_t, int64_t)> visit) const {
  Shape coordinates = FilledShape(rank, 0);
  for (int index = rank - 1; index >= 0; --index) {
    coordinates[index] = position % axes[index].output;
    position /= axes[index].output;
  }
  VisitTapsFrom(*this, coordinates, 0, 0, 0, visit);
}

Window Window::Reversed() const {
  Window reversed = *this;
  for (WindowAxis& axis : reversed.axes) std::swap(axis.input, axis.output);
  return reversed;
}

Window ReadWindow(const Attributes& attributes, const Shape& input, const Shape& kernel) {
  Window window = ReadDeclaredWindow(attributes, input, kernel);
  const AutoPad mode = ReadAutoPad(attributes);
  // With automatic pads, the specification's two roundings give the same size.
  const bool ceil_mode = attributes.Flag("ceil_mode") && mode == AutoPad::kExplicit;
  for (WindowAxis& axis : std::span(window.axes).first(window.rank)) {
    if (!IsKnown(axis.kernel)) continue;
    if (!IsKnown(axis.input)) {
      const bool balanced =
          IsSamePadding(mode) || (axis.pad_begin + axis.pad_end + 1 == axis.extent() && !ceil_mode);
      if (balanced && axis.stride == 1) axis.output = axis.input;  // Keeps a symbol.
    } else if (IsSamePadding(mode)) {
      axis.output = CeilDiv(axis.input, axis.stride);
      SplitPadding((axis.output - 1) * axis.stride + axis.extent() - axis.input,
                   mode == AutoPad::kSameUpper, axis);
    } else {
      axis.output = CheckWindowSize("an output size", WindowPositions(axis, ceil_mode), 0);
    }
  }
  if (window.Sizes(&WindowAxis::kernel).is_static()) window.Count(&WindowAxis::kernel);  // Fits.
  return window;
}

Window ReadTransposedWindow(const Attributes& attributes, const Shape& input, const Shape& kernel) {
  Window window = ReadDeclaredWindow(attributes, input, kernel);
  const AutoPad mode = ReadAutoPad(attributes);
  std::span<const int64_t> wanted = attributes.Ints("output_shape");
  if (std::ssize(wanted) == window.rank + 2) wanted = wanted.subspan(2);  // Some exporters do this.
  if (!wanted.empty() && std::ssize(wanted) != window.rank) {
    ThrowInvalid("output_shape has {} values, and needs {}", wanted.size(), window.rank);
  }
  for (int index = 0; index < window.rank; ++index) {
    WindowAxis& axis = window.axes[index];
    const int64_t extra = WindowEntry(attributes, "output_padding", window.rank, index, 0);
    if (!wanted.empty()) axis.output = CheckWindowSize("output_shape", wanted[index], 0);
    if (!IsKnown(axis.input) || !IsKnown(axis.kernel)) continue;
    const int64_t unpadded = (axis.input - 1) * axis.stride + axis.extent() + extra;
    if (wanted.empty() && !IsSamePadding(mode)) {
      axis.output = unpadded - axis.pad_begin - axis.pad_end;
    } else {
      if (wanted.empty()) axis.output = axis.input * axis.stride;
      SplitPadding(unpadded - axis.output, mode == AutoPad::kSameUpper, axis);
    }
    CheckWindowSize("an output size", axis.output, 0);
    CheckWindowSize("a pad", axis.pad_begin, 0);
  }
  return window;
}

ImageShape ImageShape::Of(const Shape& shape, ChannelOrder order) {
  if (!shape.has_rank()) return {};
  const int rank = shape.rank();
  if (rank < 3) {
    ThrowInvalid("the shape {} lacks a batch, channel or spatial axis", shape.ToString());
  }
  if (order == ChannelOrder::kFirst) return {shape[0], shape[1], SubShape(shape, 2, rank)};
  return {shape[0], shape.back(), SubShape(shape, 1, rank - 1)};
}

Shape ImageShape::ToShape(ChannelOrder order) const {
  if (!spatial.has_rank()) return Shape::UnknownRank();
  Shape shape = {batch};
  if (order == ChannelOrder::kFirst) shape.push_back(channels);
  for (const int64_t size : spatial) shape.push_back(size);
  if (order == ChannelOrder::kLast) shape.push_back(channels);
  return shape;
}

ImageIndex::ImageIndex(const ImageShape& image, ChannelOrder order) {
  const int64_t positions = image.spatial.element_count();
  image_stride_ = CheckedMul(positions, image.channels);
  channel_stride_ = order == ChannelOrder::kFirst ? positions : 1;
  position_stride_ = order == ChannelOrder::kFirst ? 1 : image.channels;
}

ImageWindow ReadImageWindow(const Operation& op) {
  const Attributes& attributes = *op.attrs;
  const ImageShape input = ImageShape::Of(op.input(0).shape, FusedInputOrder(attributes));
  ImageWindow image{input.batch, input.channels, input.channels};
  Window window;
  if (!op.has_input(fused::kConvWeights)) {
    if (!attributes.Has("kernel_shape")) return GlobalImageWindow(image, input.spatial);
    window = ReadWindow(attributes, input.spatial, Shape(attributes.Ints("kernel_shape")));
  } else {
    const ImageShape weights =
        ImageShape::Of(op.input(fused::kConvWeights).shape, ChannelOrder::kFirst);
    image.groups = attributes.Int("group", 1);
    image.input_channels = MulDims(weights.channels, image.groups);
    image.output_channels = weights.batch;
    if (op.def->name == fused::kConvTranspose) {
      std::swap(image.input_channels, image.output_channels);
      window = ReadTransposedWindow(attributes, input.spatial, weights.spatial);
    } else {
      window = ReadWindow(attributes, input.spatial, weights.spatial);
    }
  }
  if (window.rank == 2) image.height = window.axes[0];
  image.width = window.axes[window.rank - 1];
  return image;
}

std::optional<RowRange> WindowInputRows(const Operation& op, int input, RowRange rows) {
  if (input != 0 || op.input(0).rank() != 4 || op.attrs->Flag("planar_input")) return std::nullopt;
  return ReadImageWindow(op).height.InputsOf(rows);
}

RowPace WindowRowPace(const Operation& op) {
  return {.input_rows = ReadImageWindow(op).height.stride,
          .input_axis = FusedInputOrder(*op.attrs) == ChannelOrder::kFirst ? 2 : 1};
}

}  // namespace lamina
