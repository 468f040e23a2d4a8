#pragma once

#include "kernels/variant.h"
#include "ops/family.h"

namespace lamina::opencl {

// Each is a file in this folder. The operands of these variants are textures, but for shape inputs
// and the host's side of a copy.
Family<Variant> WindowVariants();
Family<Variant> MatMulVariants();
Family<Variant> ElementwiseVariants();
Family<Variant> PixelVariants();
Family<Variant> TransferVariants();

// Whether an input of an operation on the GPU lies in the layout of weights, rather than of pixels.
bool IsWeightsInput(std::string_view op, int input, bool is_constant);

}  // namespace lamina::opencl
