#pragma once

// Lets other *_simd.cc files call the copy of their own instruction set.

#include "kernels/cpu/movement/float_copy.h"
#include "kernels/cpu/simd/vec.h"

LAMINA_SIMD_BEGIN
CopyFloatsFunction CopyFloatMatrix;
LAMINA_SIMD_END
