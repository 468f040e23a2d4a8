#pragma once

#include "kernels/cpu/conv/image_operands.h"
#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

// One output channel per input channel. The weights are panels of kPanelColumns channels, each with
// its taps row by row.
extern const Variant kDepthwiseConv;

struct DepthwiseRoutines {
  void (*convolve)(const ImageWindow& window, const ImageOperands& operands,
                   const Activation& activation, Span rows, Span columns);
};
LAMINA_DECLARE_SIMD(DepthwiseRoutines)

}  // namespace lamina::cpu
