#include "kernels/cpu/conv/dense.h"
#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/families.h"

namespace lamina::cpu {

std::span<const Variant> ConvVariants() {
  static const Variant kVariants[] = {kPointwiseConv, kDepthwiseConv, kDirectConv, kUnpackedConv};
  return kVariants;
}

}  // namespace lamina::cpu
