#include "kernels/cpu/narrow/operands.h"

#include <array>

#include "kernels/estimates.h"

namespace lamina::cpu {

Codes CodesOf(const Operation& op, int codes, int scales) {
  Codes result = {op.input(codes).data, op.input(codes).dtype};
  if (op.has_input(scales)) {
    result.scales = op.input(scales).as<float>();
    result.scales_vary = op.input(scales).count() > 1;
  }
  if (op.has_input(scales + 1)) {
    result.zero_points = op.input(scales + 1).as<float>();
    result.scales_vary = op.input(scales + 1).count() > 1;
  }
  return result;
}

PackedLayout LayoutOfMatrix(const Operation& op) {
  const Shape& shape = op.input(fused::kNarrowCodes).shape;
  if (op.attrs->Flag("transpose_b")) return {.depth = shape[1], .columns = shape[0]};
  return {.depth = shape[0], .columns = shape[1]};
}

int64_t RowsOfProduct(const Operation& op) {
  const Shape& shape = op.output(0).shape;
  return DimProduct(shape, 0, shape.rank() - 1);
}

void PackCodes(const Codes& codes, const PackedLayout& layout,
               FunctionRef<int64_t(int64_t row)> offset_of_row, int64_t column_pitch,
               std::byte* packed) {
  DispatchAmong<Float16, BFloat16, int8_t, uint8_t>(codes.dtype, [&]<typename Code>(Code) {
    const auto* from = static_cast<const Code*>(codes.data);
    auto* to = reinterpret_cast<Code*>(packed);
    std::array<int64_t, PackedLayout::kMaxSliceRows> offsets{};
    for (int64_t begin = 0; begin < layout.rows();) {
      const int64_t rows = layout.SliceRows(begin);
      for (int64_t row = 0; row < rows; ++row) offsets[row] = offset_of_row(begin + row);
      for (int64_t panel = 0; panel < layout.columns; panel += kPanelColumns) {
        for (int64_t row = 0; row < rows; ++row) {
          for (int64_t column = panel; column < panel + kPanelColumns; ++column) {
            *to++ = column < layout.columns ? from[offsets[row] + column * column_pitch] : Code{};
          }
        }
      }
      begin += rows;
    }
  });
}

double WidenNs(double weights, Target target) { return MultiplyAddNs(4 * weights, target); }

}  // namespace lamina::cpu
