#pragma once

#include "kernels/cpu/conv/image_operands.h"
#include "kernels/cpu/simd/dispatch.h"

// Groups of 4 or 8 channels, which would leave most of a product's lanes idle. Output c reads the
// inputs c ^ j, for each j below the group's size. So for each j it sums a depthwise convolution of
// the input as it lies, and only the finished sums change lanes.
namespace lamina::cpu {

extern const Variant kGroupedConv;

inline constexpr int64_t kMostGroupedTaps = 25;
// The weights are [panels of inputs][turns][taps][kGroupedTurn values of j][kPanelColumns inputs].
inline constexpr int kGroupedTurn = 4;

struct GroupedRoutines {
  // `zeros` has one for each channel, and stands in for the padding.
  void (*convolve)(const ImageWindow& window, const ImageOperands& operands,
                   const Activation& activation, Span rows, Span columns, const float* zeros);
};
LAMINA_DECLARE_SIMD(GroupedRoutines)

}  // namespace lamina::cpu
