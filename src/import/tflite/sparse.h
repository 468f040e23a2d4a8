#pragma once

#include "import/tflite/model_file.h"
#include "lamina/tensor.h"

namespace lamina::tflite {

// The tensor of which `elements` are those that `sparsity` lists. The others are zeros.
Tensor Densify(ModelFile& file, const schema::Sparsity& sparsity,
               std::span<const std::byte> elements, DType dtype, const Shape& shape);

}  // namespace lamina::tflite
