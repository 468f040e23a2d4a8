#pragma once

#include "kernels/cpu/movement/loop_nest.h"
#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

// Copies a matrix of four-byte elements, bit for bit. Any strides work; plain copies, broadcasts
// and transpositions are vectorised.
using CopyFloatsFunction = void(const float* from, MatrixStrides from_strides, float* to,
                                MatrixStrides to_strides, int64_t rows, int64_t columns);

struct FloatCopyRoutines {
  CopyFloatsFunction* copy;
};
LAMINA_DECLARE_SIMD(FloatCopyRoutines)

}  // namespace lamina::cpu
