#include "kernels/cpu/pairs/pairs.h"

#include "kernels/estimates.h"

namespace lamina::cpu {
namespace {

bool MultipliesPairs(DType dtype, Processor processor) {
  return processor.Has(dtype == DType::kBFloat16 ? Feature::kAvx512Bf16 : Feature::kArmFp16);
}

}  // namespace

bool HasRoundableWeights(const Operation& op) {
  const TensorView& weights = op.input(fused::kNarrowCodes);
  return IsFloat(weights.dtype) && op.constant_inputs.Has(fused::kNarrowCodes) &&
         weights.shape.is_static() && weights.count() > 0 &&
         (!op.has_input(fused::kNarrowScales) || op.constant_inputs.Has(fused::kNarrowScales));
}

void PackPairs(DType dtype, const Codes& weights, const PackedLayout& layout,
               FunctionRef<std::array<int64_t, 2>(int64_t row)> offsets_of_row,
               int64_t column_pitch, std::byte* packed) {
  DispatchAmong<float, Float16, BFloat16>(weights.dtype, [&]<typename Code>(Code) {
    const auto rounded = [&](int64_t offset, int64_t column) -> uint16_t {
      if (offset == kNoPartner || column >= layout.columns) return 0;
      const Code code = static_cast<const Code*>(weights.data)[offset + column * column_pitch];
      float weight =
          weights.scales != nullptr ? weights.scales[weights.scales_vary ? column : 0] : 1;
      if constexpr (std::is_same_v<Code, float>) {
        weight *= code;
      } else {
        weight *= ToFloat(code);
      }
      return dtype == DType::kBFloat16 ? ToBFloat16(weight).bits : ToFloat16(weight).bits;
    };
    // Where a row of a panel has each column's first number, and how much later its second.
    const int64_t column_step = dtype == DType::kBFloat16 ? 2 : 1;
    const int64_t second = dtype == DType::kBFloat16 ? 1 : kPanelColumns;
    auto* to = reinterpret_cast<uint16_t*>(packed);
    std::array<std::array<int64_t, 2>, PackedLayout::kMaxSliceRows> offsets{};
    for (int64_t begin = 0; begin < layout.rows();) {
      const int64_t rows = layout.SliceRows(begin);
      for (int64_t row = 0; row < rows; ++row) offsets[row] = offsets_of_row(begin + row);
      for (int64_t panel = 0; panel < layout.columns; panel += kPanelColumns) {
        for (int64_t row = 0; row < rows; ++row, to += 2 * kPanelColumns) {
          for (int64_t lane = 0; lane < kPanelColumns; ++lane) {
            to[lane * column_step] = rounded(offsets[row][0], panel + lane);
            to[lane * column_step + second] = rounded(offsets[row][1], panel + lane);
          }
        }
      }
      begin += rows;
    }
  });
}

double PairProductsNs(DType dtype, double products, Processor processor) {
  // The twins take each pair apart again, and that of float16 also rounds every sum.
  const int twin_steps = dtype == DType::kBFloat16 ? 3 : 40;
  return MultiplyAddNs(products * (MultipliesPairs(dtype, processor) ? 1 : twin_steps),
                       processor.target);
}

double RoundingNs(DType dtype, double numbers, Processor processor) {
  return MultiplyAddNs(numbers * (MultipliesPairs(dtype, processor) ? 2 : 6), processor.target);
}

}  // namespace lamina::cpu
