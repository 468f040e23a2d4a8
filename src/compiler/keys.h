#pragma once

#include <string>

#include "ops/attributes.h"

namespace lamina {

// Bytes that are equal exactly when the arguments are, for use in maps.
std::string TensorKey(const Tensor& tensor);
std::string AttributesKey(const Attributes& attributes);

}  // namespace lamina
