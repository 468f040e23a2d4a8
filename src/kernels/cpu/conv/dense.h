#pragma once

#include "kernels/variant.h"

// Convolutions that are computed as one matrix product per group.
namespace lamina::cpu {

extern const Variant kPointwiseConv;  // 1x1 with no stride or padding: the input is A as it lies.
extern const Variant kDirectConv;     // Any window, through staged blocks of the input.
extern const Variant kCrossedConv;
extern const Variant kNarrowConv;  // Either of those, for lamina.NarrowConv.
// Either of those, in bfloat16 and in float16, for both operators.
extern const Variant kRoundedConvs[4];

}  // namespace lamina::cpu
