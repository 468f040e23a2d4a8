#include "data/image/image_input.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "base/tensor/dtype.h"
#include "base/tensor/ports.h"

namespace lamina {
namespace {

bool CountsColours(int64_t dim) { return dim == 1 || dim == 3 || dim == 4; }

int64_t ScaledSide(int64_t side, int64_t numerator, int64_t denominator) {
  return std::max<int64_t>((CheckedMul(side, numerator) + denominator / 2) / denominator, 1);
}

// Red, green, blue and alpha from 0 to 255, at a place in the upright image.
class UprightColours {
 public:
  explicit UprightColours(const Pixels& pixels)
      : data_(pixels.values.data()),
        is_wide_(pixels.values.dtype() == DType::kUint16),
        channels_(pixels.channels()) {
    const auto [height, width] = pixels.size();
    const int code = pixels.orientation;
    const bool from_right = code == 2 || code == 3 || code == 7 || code == 8;
    const bool from_bottom = code == 3 || code == 4 || code == 6 || code == 7;
    corner_ = (from_bottom ? (height - 1) * width : 0) + (from_right ? width - 1 : 0);
    down_ = from_bottom ? -width : width;
    across_ = from_right ? -1 : 1;
    if (pixels.lies_on_its_side()) std::swap(down_, across_);
  }

  std::array<double, 4> At(int64_t row, int64_t column) const {
    const int64_t first = (corner_ + row * down_ + column * across_) * channels_;
    const int64_t step = channels_ < 3 ? 0 : 1;
    return {Value(first), Value(first + step), Value(first + 2 * step),
            channels_ % 2 == 0 ? Value(first + channels_ - 1) : 255};
  }

 private:
  double Value(int64_t index) const {
    return is_wide_ ? static_cast<const uint16_t*>(data_)[index] / 257.0
                    : static_cast<const uint8_t*>(data_)[index];
  }

  const void* data_;
  bool is_wide_;
  int64_t channels_;
  int64_t corner_;
  int64_t down_;
  int64_t across_;
};

}  // namespace

ImageInput::ImageInput(const PortInfo& input, ImageOptions options)
    : input_(input), options_(std::move(options)) {
  if (!input_.shape.has_rank()) input_.shape = FilledShape(4, kUnknownDim);
  FindAxes();
  SettleArithmetic();
}

void ImageInput::FindAxes() {
  const Shape& shape = input_.shape;
  const int rank = shape.rank();
  const int first = rank - 3;
  const bool is_number = IsFloat(input_.dtype) || IsInteger(input_.dtype);
  const auto refuse = [this] {
    ThrowInvalid("input '{}' is {} {}, which is no image; one such as 1x3x224x224 is needed",
                 input_.name, DTypeName(input_.dtype), DeclaredShape(input_));
  };
  if (!is_number || rank < 2 || rank > 4 || std::count(shape.begin(), shape.end(), 0) > 0) refuse();
  height_axis_ = rank - 2;
  if (rank == 2) {
    if (shape[0] <= 1) refuse();  // A batch of vectors.
  } else if (CountsColours(shape.back()) && !CountsColours(shape[first])) {
    channel_axis_ = rank - 1;
    height_axis_ = first;
  } else if (CountsColours(shape[first]) || (rank == 4 && !IsKnown(shape[first]))) {
    channel_axis_ = first;
  } else if (rank == 4) {
    refuse();
  }
  if (channel_axis_ != kNoAxis)
    channels_ = IsKnown(shape[channel_axis_]) ? shape[channel_axis_] : 3;
}

void ImageInput::SettleArithmetic() {
  const auto is_in_bytes = [](const std::vector<double>& values) {
    return std::any_of(values.begin(), values.end(), [](double value) { return value > 1; });
  };
  if (!options_.scale) {
    const bool keeps_bytes =
        IsInteger(input_.dtype) || is_in_bytes(options_.mean) || is_in_bytes(options_.deviation);
    options_.scale = keeps_bytes ? 1 : 1.0 / 255;
  }
  const auto spread = [this](std::string_view option, std::vector<double>& values, double usual) {
    if (values.size() <= 1) values.assign(channels_, values.empty() ? usual : +values[0]);
    if (std::ssize(values) == channels_) return;
    ThrowInvalid("{} has {} numbers, but input '{}' has {} channel{}", SpellOption(option),
                 values.size(), input_.name, channels_, channels_ == 1 ? "" : "s");
  };
  spread("image_mean", options_.mean, input_.dtype == DType::kInt8 ? 128 : 0);
  spread("image_std", options_.deviation, 1);
}

ImageSize ImageInput::SizeFor(ImageSize upright) const {
  ImageSize size{input_.shape[height_axis_], input_.shape[height_axis_ + 1]};
  if (!IsKnown(size.height)) {
    size.height = IsKnown(size.width) ? ScaledSide(upright.height, size.width, upright.width)
                                      : upright.height;
  }
  if (!IsKnown(size.width)) size.width = ScaledSide(upright.width, size.height, upright.height);
  if (!input_.ranges.empty()) {
    const DimRange* ranges = &input_.ranges[height_axis_];
    size = {std::clamp(size.height, ranges[0].least, ranges[0].most),
            std::clamp(size.width, ranges[1].least, ranges[1].most)};
  }
  CheckImageSize(size);
  return size;
}

Pixels ImageInput::Resized(const Pixels& pixels, ImageSize size) const {
  if (pixels.lies_on_its_side()) std::swap(size.height, size.width);
  ImageSize part = pixels.size();
  if (!options_.stretches) {
    part = {std::min(part.height, ScaledSide(part.width, size.height, size.width)),
            std::min(part.width, ScaledSide(part.height, size.width, size.height))};
  }
  return ResizeCentre(pixels, part, size);
}

Tensor ImageInput::FromPixels(const Pixels& pixels) const {
  ImageSize upright = pixels.size();
  CheckImageSize(upright);
  if (pixels.lies_on_its_side()) std::swap(upright.height, upright.width);
  const ImageSize size = SizeFor(upright);
  const Pixels resized = Resized(pixels, size);
  const UprightColours colours(resized);

  Shape shape = WithOpenDimsAsOne(input_.shape);
  shape[height_axis_] = size.height;
  shape[height_axis_ + 1] = size.width;
  if (channel_axis_ != kNoAxis) shape[channel_axis_] = channels_;
  Tensor tensor = Tensor::Uninitialized(input_.dtype, shape);
  const int64_t area = size.height * size.width;
  const bool is_interleaved = channel_axis_ > height_axis_;
  const bool rounds = IsInteger(input_.dtype);
  for (int64_t pixel = 0; pixel < area; ++pixel) {
    std::array<double, 4> colour = colours.At(pixel / size.width, pixel % size.width);
    if (channels_ == 1) {
      colour[0] = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2];  // Rec. 601's luma.
    } else if (options_.is_bgr) {
      std::swap(colour[0], colour[2]);
    }
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const double value = (colour[channel] * *options_.scale - options_.mean[channel]) /
                           options_.deviation[channel];
      StoreFromDouble(input_.dtype, tensor.data(),
                      is_interleaved ? pixel * channels_ + channel : channel * area + pixel,
                      rounds ? std::round(value) : value);
    }
  }
  // Every place of a fixed batch gets the same image.
  auto* bytes = static_cast<std::byte*>(tensor.data());
  const int64_t image_bytes = area * channels_ * ElementSize(input_.dtype);
  for (int64_t at = image_bytes; at < tensor.size_bytes(); at += image_bytes) {
    std::memcpy(bytes + at, bytes, image_bytes);
  }
  return tensor;
}

}  // namespace lamina
