#pragma once

#include <span>
#include <string>

#include "base/placement.h"
#include "base/tensor/convert.h"
#include "base/tensor/ports.h"
#include "base/tensor/tensor_view.h"

namespace lamina {

// A copy that owns its elements and has no pitch.
Tensor DenseCopy(const TensorView& view);

// A copy whose axis i is the tensor's axis permutation[i].
Tensor Transposed(const Tensor& tensor, std::span<const int64_t> permutation);

// A stored shape or tensor, with its axes as the ONNX model has them.
Shape OnnxShape(const Shape& stored, Layout layout);
Tensor InOnnxLayout(const Tensor& stored, Layout layout);
Tensor InStoredLayout(const Tensor& plain, Layout layout);  // The inverse.

// The tensor itself, unless it is boolean and has bytes besides 0 and 1, which C++ cannot read.
Tensor WithValidBools(const Tensor& tensor);

}  // namespace lamina
