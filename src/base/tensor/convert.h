#pragma once

#include "lamina/tensor.h"

namespace lamina {

// A copy of another type. Floats are rounded; an integer that does not fit is an error.
Tensor Converted(const Tensor& tensor, DType dtype);

}  // namespace lamina
