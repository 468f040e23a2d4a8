#include "planner/texture_folding.h"

#include <algorithm>

#include "base/checked.h"

namespace lamina {
namespace {

// The largest tenants set a texture's area, so only they suggest widths.
constexpr size_t kTenantsThatSuggest = 16;
// Folding separates pixels that windows read together, so it must save this share of the area.
constexpr int64_t kLeastSavedShare = 64;

TextureExtent Folded(const TextureRequest& request, int64_t width) {
  const int64_t pixels = request.spec.extent.area() / request.pixel_texels;
  const int64_t row_pixels = std::min(width / request.pixel_texels, pixels);
  return {row_pixels * request.pixel_texels, CeilDiv(pixels, row_pixels)};
}

// The widths to try, the most wanted first. Each leaves no gap beside one of the tenants.
std::vector<int64_t> CandidateWidths(std::span<const TextureRequest> tenants) {
  std::vector<TextureExtent> largest;
  int64_t widest_pixel = 1;
  for (const TextureRequest& tenant : tenants) {
    largest.push_back(tenant.spec.extent);
    widest_pixel = std::max(widest_pixel, tenant.pixel_texels);
  }
  std::sort(largest.begin(), largest.end(), [](TextureExtent a, TextureExtent b) {
    return std::pair(a.area(), a.width) > std::pair(b.area(), b.width);
  });
  largest.erase(std::unique(largest.begin(), largest.end()), largest.end());
  largest.resize(std::min(largest.size(), kTenantsThatSuggest));

  std::vector<int64_t> widths;
  for (const int64_t multiple : {1, 2, 4, 8}) {
    for (const TextureExtent extent : largest) {
      widths.push_back(CheckedMul(RoundUp(widest_pixel, extent.width), multiple));
    }
  }
  return widths;
}

// What the tenants take of the lowest texture of this width that holds them all.
TextureExtent ExtentAtWidth(std::span<const TextureRequest> tenants, int64_t width) {
  TextureExtent room{width, 0};
  for (const TextureRequest& tenant : tenants) {
    room.height = std::max(room.height, Folded(tenant, width).height);
  }
  TextureExtent taken;
  for (const TextureRequest& tenant : tenants) taken = taken.Covering(ExtentIn(room, tenant));
  return taken;
}

}  // namespace

TextureExtent ExtentIn(TextureExtent texture, const TextureRequest& request) {
  const TextureExtent own = request.spec.extent;
  return texture.Holds(own) || request.pixel_texels == 0 ? own : Folded(request, texture.width);
}

TextureExtent ShapeTexture(std::span<const TextureRequest> tenants, TextureExtent limits) {
  TextureExtent best;
  bool all_fold = true;
  for (const TextureRequest& tenant : tenants) {
    best = best.Covering(tenant.spec.extent);
    all_fold = all_fold && tenant.pixel_texels > 0;
  }
  if (!all_fold) return best;
  for (const int64_t width : CandidateWidths(tenants)) {
    const TextureExtent extent = ExtentAtWidth(tenants, width);
    if (limits.Holds(extent) && extent.area() < best.area() - best.area() / kLeastSavedShare) {
      best = extent;
    }
  }
  return best;
}

}  // namespace lamina
