#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lamina/tensor.h"

namespace lamina {

// How a tensor's axes, the last of which is the four channels of a texel, map to an image.
enum class TextureScope : uint8_t {
  kTexture,  // [N, C, H, W, 4] is W wide and N·C·H high: all but the last two axes are the height.
  kWeight,   // [O, I, H, W, 4] is I·H·W wide and O high.
  kNhwc,     // [N, H, W, C, 4] is W·C wide and N·H high. At rank 3, the first axis is the height.
};

// "global.texture", "global.texture-weight" and "global.texture-nhwc".
std::string_view TextureScopeName(TextureScope scope);
std::optional<TextureScope> FindTextureScope(std::string_view name);

// In texels.
struct TextureExtent {
  int64_t width = 0;
  int64_t height = 0;

  int64_t area() const;
  TextureExtent Covering(TextureExtent other) const;  // The least extent that holds both.
  bool Holds(TextureExtent other) const { return other.width <= width && other.height <= height; }
  bool operator==(const TextureExtent&) const = default;
};

// Throws unless the shape is static, has rank 3 or more, and ends in 4.
TextureExtent MapToTexture(const Shape& shape, TextureScope scope);

struct TextureSpec {
  TextureExtent extent;
  DType dtype = DType::kFloat32;
  TextureScope scope = TextureScope::kTexture;

  int64_t size_bytes() const;
};

// A tensor that needs a texture on [lower, upper). It will lie at the texture's origin.
struct TextureRequest {
  int64_t lower = 0;
  int64_t upper = 0;
  TextureSpec spec;
  // If not 0, its rows consist of pixels of this many texels, and it may be folded into a texture
  // that does not hold its extent: the pixels, in order, fill each row as far as whole ones go.
  int64_t pixel_texels = 0;
};

// What a request takes of a texture that holds it, folded if it must be.
TextureExtent ExtentIn(TextureExtent texture, const TextureRequest& request);

struct TexturePlan {
  std::vector<TextureSpec> textures;  // In order of their first request.
  std::vector<int32_t> assignment;    // A texture for each request.

  int64_t size_bytes() const;
};

// Shares textures among requests of one type and scope whose lifetimes are disjoint, for the least
// memory that a search limited by work can find. Tensors are folded only if that saves memory.
// Every texture keeps within `limits`. Throws if a request's own extent exceeds them.
TexturePlan PlanTextures(std::span<const TextureRequest> requests, TextureExtent limits);

// Throws unless the plan keeps those rules. It shares no logic with the planner.
void CheckTexturePlan(std::span<const TextureRequest> requests, const TexturePlan& plan,
                      TextureExtent limits);

}  // namespace lamina
