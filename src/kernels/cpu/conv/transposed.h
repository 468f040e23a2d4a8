#pragma once

#include "kernels/variant.h"

namespace lamina::cpu {

// A transposed convolution, one kernel row at a time: a matrix product gives what every input pixel
// adds through each tap of the row, and those terms are then added to their outputs. No zeros are
// inserted, so it does no more arithmetic than the definition.
extern const Variant kTransposedConv;

}  // namespace lamina::cpu
