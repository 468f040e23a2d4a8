#include "ops/forms/blocks.h"

#include <algorithm>

#include "ops/families/math/layer_rules.h"

namespace lamina {
namespace {

void CheckQuantizer(const TensorView& tensor, std::string_view role, int64_t count) {
  if (!tensor.shape.is_static() || !IsKnown(count) || tensor.count() == count) return;
  ThrowInvalid("the {} have the shape {}, and need {} elements", role, tensor.shape.ToString(),
               count);
}

TensorView InputOrAbsent(const Operation& op, int input) {
  return op.has_input(input) ? op.input(input) : TensorView();
}

BlockMatrix MicrosoftBlocks(const Operation& op, int codes, int64_t default_block_size) {
  const int64_t bits = op.attrs->Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) ThrowUnsupported("{} bits are not supported", bits);
  const int64_t block_size = CountAttribute(op, "block_size", default_block_size);
  if (block_size % 8 != 0) ThrowInvalid("block_size is {}, and not a multiple of 8", block_size);
  return {.bits = bits,
          .block_size = block_size,
          .codes = op.input(codes),
          .scales = op.input(kNBitsScales),
          .zero_points = InputOrAbsent(op, kNBitsZeroPoints)};
}

}  // namespace

BlockMatrix BlockMatrix::OfMatMulNBits(const Operation& op) {
  BlockMatrix matrix = MicrosoftBlocks(op, 1, 0);
  matrix.rows = CountAttribute(op, "N", 0);
  matrix.depth = CountAttribute(op, "K", 0);
  // The last block is padded.
  matrix.row_bytes = CheckedMul(matrix.blocks(), matrix.BytesFor(matrix.block_size));
  return matrix;
}

BlockMatrix BlockMatrix::OfGatherBlockQuantized(const Operation& op) {
  BlockMatrix matrix = MicrosoftBlocks(op, 0, 128);
  const Shape& table = matrix.codes.shape;
  matrix.rows = table.has_rank() ? DimProduct(table, 0, table.rank() - 1) : kUnknownDim;
  matrix.row_bytes = DimOf(table, -1);
  matrix.depth = MulDims(matrix.row_bytes, 8 / matrix.bits);
  return matrix;
}

BlockMatrix BlockMatrix::Of(const Operation& op) {
  const int scales = op.def->name == fused::kBlockGather ? 2 : fused::kBlockScales;
  const TensorView& codes = op.input(fused::kBlockCodes);
  return {.bits = op.attrs->Int("bits"),
          .block_size = op.attrs->Int("block_size"),
          .rows = DimOf(codes.shape, 0),
          .depth = op.attrs->Int("depth"),
          .row_bytes = DimOf(codes.shape, 1),
          .codes = codes,
          .scales = InputOrAbsent(op, scales),
          .zero_points = InputOrAbsent(op, scales + 1)};
}

void BlockMatrix::CheckQuantizers() const {
  if (!IsFloat(scales.dtype)) ThrowInvalid("the scales must be floating-point");
  CheckQuantizer(scales, "scales", MulDims(rows, blocks()));
  if (!zero_points.present()) return;
  if (!has_coded_zero_points() && !IsFloat(zero_points.dtype)) {
    ThrowInvalid("the zero points must be uint8 or floating-point");
  }
  CheckQuantizer(zero_points, "zero points",
                 MulDims(rows, has_coded_zero_points() ? BytesFor(blocks()) : blocks()));
}

double BlockMatrix::ZeroPoint(int64_t row, int64_t block) const {
  if (!zero_points.present()) return middle_code();
  if (!has_coded_zero_points()) return zero_points.DoubleAt(row * blocks() + block);
  return CodeAt(zero_points.as<uint8_t>() + row * BytesFor(blocks()), block, bits);
}

void BlockMatrix::WidenRow(int64_t row, float* values) const {
  const uint8_t* row_codes = RowCodes(row);
  for (int64_t block = 0; block < blocks(); ++block) {
    const double scale = scales.DoubleAt(row * blocks() + block);
    const double zero_point = ZeroPoint(row, block);
    const int64_t begin = block * block_size;
    const int64_t end = begin + std::min(block_size, depth - begin);
    for (int64_t column = begin; column < end; ++column) {
      values[column] = static_cast<float>((CodeAt(row_codes, column, bits) - zero_point) * scale);
    }
  }
}

int64_t TableRow(int64_t index, int64_t rows) {
  if (index < -rows || index >= rows) {
    ThrowInvalid("index {} is outside a table of {} rows", index, rows);
  }
  return index < 0 ? index + rows : index;
}

}  // namespace lamina
