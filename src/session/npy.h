#pragma once

#include "base/file.h"
#include "lamina/tensor.h"

namespace lamina {

bool LooksLikeNpy(std::string_view contents);

// The tensor refers to `file` where it can, rather than copying it.
Tensor ParseNpy(const SharedBytes& file);

}  // namespace lamina
