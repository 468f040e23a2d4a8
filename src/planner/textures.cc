#include "planner/textures.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/tensor/shape.h"

namespace lamina {
namespace {

constexpr int64_t kTexelChannels = 4;
constexpr std::array<std::string_view, 3> kTextureScopeNames = {
    "global.texture", "global.texture-weight", "global.texture-nhwc"};

bool HasRoomFor(TextureExtent texture, const TextureRequest& request) {
  if (request.pixel_texels == 0) return texture.Holds(request.spec.extent);
  const int64_t usable_width = texture.width - texture.width % request.pixel_texels;
  return CheckedMul(usable_width, texture.height) >= request.spec.extent.area();
}

}  // namespace

std::string_view TextureScopeName(TextureScope scope) {
  return kTextureScopeNames[static_cast<size_t>(scope)];
}

std::optional<TextureScope> FindTextureScope(std::string_view name) {
  const auto* found = std::find(kTextureScopeNames.begin(), kTextureScopeNames.end(), name);
  if (found == kTextureScopeNames.end()) return std::nullopt;
  return static_cast<TextureScope>(found - kTextureScopeNames.begin());
}

TextureExtent MapToTexture(const Shape& shape, TextureScope scope) {
  const int rank = shape.rank();
  if (!shape.is_static() || rank < 3 || shape.back() != kTexelChannels) {
    ThrowInvalid("a {} tensor has no texture form: that needs 3 or more axes, and 4 in the last",
                 shape.ToString());
  }
  int height_axes = rank - 2;
  if (scope == TextureScope::kWeight) height_axes = 1;
  if (scope == TextureScope::kNhwc) height_axes = std::min(rank - 2, 2);
  return {DimProduct(shape, height_axes, rank - 1), DimProduct(shape, 0, height_axes)};
}

int64_t TextureExtent::area() const { return CheckedMul(width, height); }

TextureExtent TextureExtent::Covering(TextureExtent other) const {
  return {std::max(width, other.width), std::max(height, other.height)};
}

int64_t TextureSpec::size_bytes() const {
  return ByteSize(dtype, {extent.height, extent.width, kTexelChannels});
}

int64_t TexturePlan::size_bytes() const {
  int64_t bytes = 0;
  for (const TextureSpec& texture : textures) bytes = CheckedAdd(bytes, texture.size_bytes());
  return bytes;
}

void CheckTexturePlan(std::span<const TextureRequest> requests, const TexturePlan& plan,
                      TextureExtent limits) {
  if (plan.assignment.size() != requests.size()) {
    ThrowInvalid("{} tensors have textures, of {}", plan.assignment.size(), requests.size());
  }
  for (const TextureSpec& texture : plan.textures) {
    if (!texture.extent.Holds({1, 1}) || !limits.Holds(texture.extent)) {
      ThrowInvalid("a texture of {}x{} is empty, or past the limit of {}x{}", texture.extent.width,
                   texture.extent.height, limits.width, limits.height);
    }
  }
  std::vector<std::tuple<int32_t, int64_t, int64_t>> stays;  // Texture, lower and upper.
  for (size_t index = 0; index < requests.size(); ++index) {
    const TextureRequest& request = requests[index];
    const int32_t id = plan.assignment[index];
    if (id < 0 || id >= std::ssize(plan.textures)) ThrowInvalid("there is no texture {}", id);
    const TextureSpec& texture = plan.textures[id];
    if (texture.dtype != request.spec.dtype || texture.scope != request.spec.scope) {
      ThrowInvalid("texture {} has another type or scope than a tensor in it", id);
    }
    if (!HasRoomFor(texture.extent, request)) {
      ThrowInvalid("texture {} is smaller than a tensor in it", id);
    }
    stays.emplace_back(id, request.lower, request.upper);
  }
  std::sort(stays.begin(), stays.end());
  for (size_t index = 1; index < stays.size(); ++index) {
    const auto [texture, lower, upper] = stays[index];
    if (texture == std::get<0>(stays[index - 1]) && lower < std::get<2>(stays[index - 1])) {
      ThrowInvalid("texture {} holds two tensors at time {}", texture, lower);
    }
  }
}

}  // namespace lamina
