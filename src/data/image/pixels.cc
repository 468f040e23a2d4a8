#include "data/image/pixels.h"

#include <cstdlib>

#include "base/error.h"
#include "base/tensor/dtype.h"
#include "data/image/image_file.h"
#include "data/limits.h"

#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ASSERT(condition) static_cast<void>(0)  // Lamina never aborts.
// A damaged file can leave pixels unwritten.
#define STBI_MALLOC(size) std::calloc(1, size)
#define STBI_REALLOC std::realloc
#define STBI_FREE std::free
#include <stb/stb_image.h>

#define STB_IMAGE_RESIZE_STATIC
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#define STBIR_ASSERT STBI_ASSERT
#include <stb/stb_image_resize.h>

namespace lamina {
namespace {

[[noreturn]] void ThrowUndecodable() {
  const char* reason = stbi_failure_reason();
  ThrowInvalid("the image is damaged, too large or of a rare kind ({})",
               reason != nullptr ? reason : "?");
}

const stbi_uc* BytesOfImage(std::string_view contents) {
  return reinterpret_cast<const stbi_uc*>(contents.data());
}

}  // namespace

void CheckImageSize(ImageSize size) {
  if (size.height < 1 || size.width < 1) ThrowInvalid("the image is empty");
  if (size.height > limits::kMaxImageSide || size.width > limits::kMaxImageSide ||
      size.height * size.width > limits::kMaxImagePixels) {
    ThrowOverLimit("an image of {}x{} is too large: the most is {} pixels, and {} on a side",
                   size.width, size.height, limits::kMaxImagePixels, limits::kMaxImageSide);
  }
}

EncodedImage::EncodedImage(std::string_view contents)
    : contents_(contents), orientation_(CheckImageFile(contents)) {
  int width = 0;
  int height = 0;
  const int size = static_cast<int>(contents.size());
  if (stbi_info_from_memory(BytesOfImage(contents), size, &width, &height, nullptr) == 0) {
    ThrowUndecodable();
  }
  CheckImageSize({height, width});
}

Pixels EncodedImage::Decode(int channels) const {
  const stbi_uc* bytes = BytesOfImage(contents_);
  const int size = static_cast<int>(contents_.size());
  const bool is_wide = stbi_is_16_bit_from_memory(bytes, size) != 0;
  int width = 0;
  int height = 0;
  int stored_channels = 0;
  void* values = nullptr;
  if (is_wide) {
    values = stbi_load_16_from_memory(bytes, size, &width, &height, &stored_channels, channels);
  } else {
    values = stbi_load_from_memory(bytes, size, &width, &height, &stored_channels, channels);
  }
  if (values == nullptr) ThrowUndecodable();
  return {Tensor::Borrow(is_wide ? DType::kUint16 : DType::kUint8, {height, width, channels},
                         values, std::shared_ptr<void>(values, stbi_image_free)),
          orientation_};
}

Pixels ResizeCentre(const Pixels& pixels, ImageSize part, ImageSize size) {
  if (size == pixels.size() && part == size) return pixels;
  const DType dtype = pixels.values.dtype();
  const int64_t pixel_bytes = pixels.channels() * ElementSize(dtype);
  const auto [height, width] = pixels.size();
  const int64_t corner = (height - part.height) / 2 * width + (width - part.width) / 2;
  Pixels resized{Tensor::Uninitialized(dtype, {size.height, size.width, pixels.channels()}),
                 pixels.orientation};
  const int done =
      stbir_resize(static_cast<const std::byte*>(pixels.values.data()) + corner * pixel_bytes,
                   static_cast<int>(part.width), static_cast<int>(part.height),
                   static_cast<int>(width * pixel_bytes), resized.values.data(),
                   static_cast<int>(size.width), static_cast<int>(size.height), 0,
                   dtype == DType::kUint8 ? STBIR_TYPE_UINT8 : STBIR_TYPE_UINT16,
                   static_cast<int>(pixels.channels()), STBIR_ALPHA_CHANNEL_NONE, 0,
                   STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP, STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE,
                   STBIR_COLORSPACE_LINEAR, nullptr);
  if (done == 0) ThrowOverLimit("there is not enough memory to resize the image");
  return resized;
}

}  // namespace lamina
