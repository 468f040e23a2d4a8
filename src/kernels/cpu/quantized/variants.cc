#include "kernels/cpu/quantized/variants.h"

#include <algorithm>

#include "kernels/cpu/families.h"
#include "kernels/unpacked.h"
#include "ops/forms/quantized.h"

namespace lamina::cpu {

Variant QuantizedLayerVariant(std::string_view id, std::string_view op) {
  return {.id = id,
          .op = op,
          .packed_inputs = {fused::kQuantWeights},
          .in_place_inputs = {fused::kQuantResidual},
          .pitched_inputs = {fused::kQuantX, fused::kQuantResidual},
          .pitched_output = true,
          .computes_rows = op == fused::kQuantizedConv};
}

bool HasConstantByteWeights(const Operation& op) {
  return op.constant_inputs.Has(fused::kQuantWeights) &&
         op.input(fused::kQuantWeights).count() > 0 &&
         (!op.has_input(fused::kQuantWeightZeroPoints) ||
          op.constant_inputs.Has(fused::kQuantWeightZeroPoints));
}

bool HasModestWindow(const ImageWindow& window) {
  constexpr int64_t kLargest = 4096;
  const auto modest = [](const WindowAxis& axis) {
    return std::max({axis.extent(), axis.stride, axis.pad_begin, axis.pad_end}) <= kLargest;
  };
  return modest(window.height) && modest(window.width);
}

int64_t PaddedWidth(const WindowAxis& width, int64_t outputs) {
  return std::max((outputs - 1) * width.stride + width.extent(), width.pad_begin + width.input);
}

Family<Variant> QuantizedVariants() {
  static const Variant kDenseByteConv = QuantizedDenseConvVariant();
  static const Variant kByteMatMul = QuantizedMatMulVariant();
  static const Variant kVariants[] = {QuantizedDepthwiseVariant(),
                                      kDenseByteConv,
                                      QuantizedWinogradVariant(),
                                      kByteMatMul,
                                      IntegerProductVariant(),
                                      QuantizedMaxPoolVariant(),
                                      QuantizedAveragePoolVariant(),
                                      QuantizedAddVariant(),
                                      QuantizedMulVariant(),
                                      LookupVariant(),
                                      QuantizeVariant(),
                                      DequantizeVariant(),
                                      DynamicQuantizeVariant(),
                                      Unpacked<kDenseByteConv>("int8.conv_unpacked"),
                                      Unpacked<kByteMatMul>("int8.matmul_unpacked")};
  return kWholeFamilyOf<kVariants>;
}

}  // namespace lamina::cpu
