#include "kernels/cpu/bfloat16/pairs.h"

#include "kernels/estimates.h"

namespace lamina::cpu {

bool HasRoundableWeights(const Operation& op) {
  const TensorView& weights = op.input(fused::kNarrowCodes);
  return IsFloat(weights.dtype) && op.constant_inputs.Has(fused::kNarrowCodes) &&
         weights.shape.is_static() && weights.count() > 0 &&
         (!op.has_input(fused::kNarrowScales) || op.constant_inputs.Has(fused::kNarrowScales));
}

void PackPairs(const Codes& weights, const PackedLayout& layout,
               FunctionRef<std::array<int64_t, 2>(int64_t row)> offsets_of_row,
               int64_t column_pitch, std::byte* packed) {
  DispatchAmong<float, Float16, BFloat16>(weights.dtype, [&]<typename Code>(Code) {
    const auto rounded = [&](int64_t offset, int64_t column) {
      if (offset == kNoPartner || column >= layout.columns) return BFloat16{};
      const Code code = static_cast<const Code*>(weights.data)[offset + column * column_pitch];
      const float scale =
          weights.scales != nullptr ? weights.scales[weights.scales_vary ? column : 0] : 1;
      if constexpr (std::is_same_v<Code, float>) {
        return ToBFloat16(code * scale);
      } else {
        return ToBFloat16(ToFloat(code) * scale);
      }
    };
    auto* to = reinterpret_cast<BFloat16*>(packed);
    std::array<std::array<int64_t, 2>, PackedLayout::kMaxSliceRows> offsets{};
    for (int64_t begin = 0; begin < layout.rows();) {
      const int64_t rows = layout.SliceRows(begin);
      for (int64_t row = 0; row < rows; ++row) offsets[row] = offsets_of_row(begin + row);
      for (int64_t panel = 0; panel < layout.columns; panel += kPanelColumns) {
        for (int64_t row = 0; row < rows; ++row) {
          for (int64_t column = panel; column < panel + kPanelColumns; ++column) {
            for (const int64_t offset : offsets[row]) *to++ = rounded(offset, column);
          }
        }
      }
      begin += rows;
    }
  });
}

double PairProductsNs(double products, Processor processor) {
  // Without the instruction, each pair is taken apart again for two multiply-adds.
  return MultiplyAddNs(products * (processor.Has(Feature::kAvx512Bf16) ? 1 : 3), processor.target);
}

double RoundingNs(double numbers, Processor processor) {
  return MultiplyAddNs(numbers * (processor.Has(Feature::kAvx512Bf16) ? 2 : 6), processor.target);
}

}  // namespace lamina::cpu
