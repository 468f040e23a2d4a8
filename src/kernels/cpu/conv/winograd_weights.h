#pragma once

#include "kernels/cpu/matmul/gemm.h"

namespace lamina::cpu {

// Transforms [outputs, inputs, 3, 3] weights for tiles of `side` 2 or 4. It writes one matrix in
// `layout` per position of the patch, going down the patch's columns.
void PackWinogradWeights(int side, const float* weights, const PackedLayout& layout, float* packed);

}  // namespace lamina::cpu
