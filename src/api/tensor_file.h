#pragma once

#include <string>

#include "lamina/tensor.h"

namespace lamina {

// As ReadTensor, but the elements may stay in the mapped file, and so must not be written.
Tensor MapTensorFile(const std::string& path);

}  // namespace lamina
