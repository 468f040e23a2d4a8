#pragma once

#include "data/image/image_options.h"
#include "data/image/pixels.h"

namespace lamina {

// How one of a model's inputs takes an image.
class ImageInput {
 public:
  // Throws unless the input has the shape of an image, and the options suit it.
  ImageInput(const PortInfo& input, ImageOptions options);

  Tensor FromFile(const EncodedImage& file) const {
    return FromPixels(file.Decode(channels_ == 4 ? 4 : 3));
  }
  Tensor FromPixels(const Pixels& pixels) const;

 private:
  static constexpr int kNoAxis = -1;

  void FindAxes();
  void SettleArithmetic();
  ImageSize SizeFor(ImageSize upright) const;
  Pixels Resized(const Pixels& pixels, ImageSize size) const;

  PortInfo input_;
  ImageOptions options_;  // With a scale, and a mean and a deviation for each channel.
  int channel_axis_ = kNoAxis;
  int height_axis_ = 0;  // The width follows it.
  int64_t channels_ = 1;
};

}  // namespace lamina
