#include "kernels/cpu/conv/channels_first.h"
#include "kernels/cpu/conv/dense.h"
#include "kernels/cpu/conv/depthwise.h"
#include "kernels/cpu/conv/grouped.h"
#include "kernels/cpu/conv/transposed.h"
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/families.h"
#include "kernels/unpacked.h"

namespace lamina::cpu {

Family<Variant> ConvVariants() {
  static constexpr const Variant* kVariants[] = {&kPointwiseConv, &kDepthwiseConv, &kDirectConv};
  return kVariants;
}

Family<Variant> WinogradConvVariants() {
  static constexpr const Variant* kVariants[] = {&kWinograd2Conv, &kWinograd4Conv};
  return kVariants;
}

Family<Variant> GroupedConvVariants() {
  static constexpr const Variant* kVariants[] = {&kGroupedConv};
  return kVariants;
}

Family<Variant> OtherConvVariants() {
  static constexpr const Variant* kVariants[] = {
      &kTransposedConv,  &kChannelsFirstConv, &kNarrowConv,     &kRoundedConvs[0],
      &kRoundedConvs[1], &kRoundedConvs[2],   &kRoundedConvs[3]};
  return kVariants;
}

Family<Variant> UnpackedConvVariants() {
  static const Variant kVariants[] = {Unpacked<kDirectConv>("conv.unpacked"),
                                      Unpacked<kDepthwiseConv>("conv.depthwise_unpacked"),
                                      Unpacked<kTransposedConv>("conv.transposed_unpacked")};
  return kWholeFamilyOf<kVariants>;
}

}  // namespace lamina::cpu
