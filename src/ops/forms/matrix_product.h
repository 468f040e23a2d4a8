#pragma once

#include "base/tensor/shape.h"

namespace lamina {

// The sizes of A @ B under NumPy's rules. Any of them may be unknown.
struct MatrixProduct {
  Shape a_batch;  // The axes before an operand's matrix.
  Shape b_batch;
  Shape batch;  // Those two, broadcast.
  int64_t rows = kUnknownDim;
  int64_t depth = kUnknownDim;
  int64_t columns = kUnknownDim;
  Shape output;  // Without the axis of an operand that is a vector.

  // Throws when the shapes do not agree. A transposed operand has its last two axes swapped.
  static MatrixProduct Of(const Shape& a, const Shape& b, bool transpose_a = false,
                          bool transpose_b = false);

  double flops() const { return 2.0 * output.element_count() * depth; }
};

// The matrix of an operand with the batch axes `own` that takes part in product `index` of `batch`.
int64_t BroadcastMatrix(const Shape& own, const Shape& batch, int64_t index);

}  // namespace lamina
