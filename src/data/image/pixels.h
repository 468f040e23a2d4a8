#pragma once

// Decoding and resizing, which stb does.

#include <string_view>

#include "lamina/tensor.h"

namespace lamina {

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const ImageSize&) const = default;
};

struct Pixels {
  // uint8 or uint16 [height, width, channels]. The channels are grey or RGB, then perhaps alpha.
  Tensor values;
  int orientation = 1;  // EXIF's code for how they must be turned or mirrored to be upright.

  ImageSize size() const { return {values.shape()[0], values.shape()[1]}; }
  int64_t channels() const { return values.shape()[2]; }
  bool lies_on_its_side() const { return orientation >= 5; }
};

// A PNG or JPEG file, which must outlive this.
class EncodedImage {
 public:
  // Throws for a file that is cut short, damaged or too large, but decodes nothing.
  explicit EncodedImage(std::string_view contents);

  Pixels Decode(int channels) const;

 private:
  std::string_view contents_;
  int orientation_;
};

// The part of that size in the middle, resized bilinearly and without aliasing.
Pixels ResizeCentre(const Pixels& pixels, ImageSize part, ImageSize size);

void CheckImageSize(ImageSize size);

}  // namespace lamina
