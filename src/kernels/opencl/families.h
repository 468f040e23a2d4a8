#pragma once

#include <span>

#include "kernels/variant.h"

namespace lamina::opencl {

// Each is a file in this folder. The operands of these variants are textures, but for shape inputs
// and the host's side of a copy.
std::span<const Variant> WindowVariants();
std::span<const Variant> MatMulVariants();
std::span<const Variant> ElementwiseVariants();
std::span<const Variant> PixelVariants();
std::span<const Variant> TransferVariants();

// Whether an input of an operation on the GPU lies in the layout of weights, rather than of pixels.
bool IsWeightsInput(std::string_view op, int input, bool is_constant);

}  // namespace lamina::opencl
