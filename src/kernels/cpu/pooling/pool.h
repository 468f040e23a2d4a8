#pragma once

#include "kernels/cpu/conv/image_operands.h"
#include "kernels/cpu/simd/dispatch.h"

namespace lamina::cpu {

enum class PoolKind { kMax, kAverage, kAverageWithPadding };

struct PoolRoutines {
  void (*pool)(PoolKind kind, const ImageWindow& window, const ImageOperands& operands, Span rows,
               Span columns);
};
LAMINA_DECLARE_SIMD(PoolRoutines)

}  // namespace lamina::cpu
