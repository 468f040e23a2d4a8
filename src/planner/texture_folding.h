#pragma once

#include "planner/textures.h"

namespace lamina {

// The extent of a texture, within `limits`, that holds each of the tenants in turn with little
// waste. It keeps their own rows where that costs next to nothing.
TextureExtent ShapeTexture(std::span<const TextureRequest> tenants, TextureExtent limits);

}  // namespace lamina
