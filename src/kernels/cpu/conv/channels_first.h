#pragma once

#include "kernels/variant.h"

namespace lamina::cpu {

// ONNX's own Conv, for what the compiler does not turn into lamina.Conv: above all, convolutions
// with three spatial axes. The weights are A as they lie, and B holds the windows of a block of
// output positions, for a few input channels at a time.
extern const Variant kChannelsFirstConv;

}  // namespace lamina::cpu
