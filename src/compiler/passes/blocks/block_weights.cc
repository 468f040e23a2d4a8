#include "compiler/passes/blocks/block_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "compiler/passes/numerics/constant_facts.h"
#include "compiler/rewrite.h"
#include "kernels/cpu/simd/half_bits.h"

namespace lamina {
namespace {

BlockMatrix MatrixOf(const BlockWeights& weights) {
  return {
      .bits = weights.bits,
      .block_size = weights.block_size,
      .rows = weights.codes.shape()[0],
      .depth = weights.depth,
      .row_bytes = weights.codes.shape()[1],
      .codes = ViewOf(weights.codes),
      .scales = ViewOf(weights.scales),
      .zero_points = weights.zero_points.defined() ? ViewOf(weights.zero_points) : TensorView()};
}

// Rows of codes, each starting on a new byte, from code(row, column).
template <typename Code>
Tensor CodeRows(int64_t rows, int64_t columns, int64_t bits, const Code& code) {
  // Sources are often transposed, and a band of their lines stays in the cache.
  constexpr int64_t kBand = 64;
  const int64_t row_bytes = CeilDiv(columns, 8 / bits);
  Tensor tensor = Tensor::Zeros(DType::kUint8, {rows, row_bytes});
  uint8_t* bytes = tensor.values<uint8_t>().data();
  for (int64_t band = 0; band < columns; band += kBand) {
    const int64_t end = std::min(band + kBand, columns);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = band; column < end; ++column) {
        bytes[row * row_bytes + column * bits / 8] |= code(row, column) << (column * bits % 8);
      }
    }
  }
  return tensor;
}

// A constant operand of DequantizeLinear, read as unsigned codes.
struct SourceCodes {
  const uint8_t* bytes = nullptr;
  int64_t bits = 8;
  int flip = 0;  // Signed codes move up by half their range.

  static std::optional<SourceCodes> Of(const Value& value) {
    if (value.dtype != DType::kInt8 && value.dtype != DType::kUint8) return std::nullopt;
    const Node* unpack = ProducerIf(&value, fused::kUnpackNibbles);
    const Value& stored = unpack != nullptr ? *unpack->input(0) : value;
    if (!stored.is_constant()) return std::nullopt;
    const int bits = unpack != nullptr ? 4 : 8;
    return SourceCodes{stored.view().as<uint8_t>(), bits,
                       value.dtype == DType::kInt8 ? 1 << (bits - 1) : 0};
  }

  int operator[](int64_t index) const { return CodeAt(bytes, index, bits) ^ flip; }
};

// How far apart an operand of DequantizeLinear has the rows, and the columns or blocks of a row.
struct Pitches {
  int64_t row = 0;
  int64_t column = 0;

  static Pitches Of(const Shape& matrix, int depth_axis) {
    return depth_axis == 1 ? Pitches{matrix[1], 1} : Pitches{1, matrix[1]};
  }
  int64_t Index(int64_t at_row, int64_t at_column) const {
    return at_row * row + at_column * column;
  }
};

template <typename Predicate>
bool EveryBlock(const BlockMatrix& matrix, const Predicate& holds) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t block = 0; block < matrix.blocks(); ++block) {
      if (!holds(row, block)) return false;
    }
  }
  return true;
}

void MergeEqualBlocks(BlockWeights& weights) {
  const BlockMatrix matrix = MatrixOf(weights);
  const int64_t blocks = matrix.blocks();
  const float* scales = matrix.scales.as<float>();
  const auto is_like_first = [&](int64_t row, int64_t block) {
    return scales[row * blocks + block] == scales[row * blocks] &&
           matrix.ZeroPoint(row, block) == matrix.ZeroPoint(row, 0);
  };
  if (blocks == 1 || matrix.depth > BlockRounding::kLongestBlock ||
      !EveryBlock(matrix, is_like_first)) {
    return;
  }
  // With codes of 4 bits, the second zero point stays in the byte as padding.
  const auto first_column = [](const Tensor& tensor) {
    const std::array operands = {tensor, Tensor::Zeros(DType::kInt64, {1})};
    return Evaluate(GetOp("Gather"), kNewestOpset, {{"axis", int64_t{1}}}, operands)[0];
  };
  weights.block_size = weights.depth;
  weights.scales = first_column(weights.scales);
  if (weights.zero_points.defined()) weights.zero_points = first_column(weights.zero_points);
}

std::optional<Tensor> AsExactHalves(const Tensor& floats) {
  Tensor halves = Tensor::Uninitialized(DType::kFloat16, floats.shape());
  uint16_t* half = halves.values<uint16_t>().data();
  for (const float value : floats.values<float>()) {
    *half = cpu::NarrowToHalf(value);
    if (cpu::WidenHalf(*half++) != value) return std::nullopt;
  }
  return halves;
}

bool HaveSameElements(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() == b.defined();
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

}  // namespace

BlockWeights BlockWeights::OfMicrosoftOperator(const Node& node) {
  NodeOperands operands(node);
  const bool multiplies = node.op == kMatMulNBitsOp;
  const BlockMatrix matrix = multiplies ? BlockMatrix::OfMatMulNBits(operands.operation())
                                        : BlockMatrix::OfGatherBlockQuantized(operands.operation());
  const auto in_rows = [&](int input) {
    const Value* value = node.input(input);
    if (value == nullptr) return Tensor();
    return value->constant.Reshaped({matrix.rows, value->shape.element_count() / matrix.rows});
  };
  return {.bits = matrix.bits,
          .block_size = matrix.block_size,
          .depth = matrix.depth,
          .codes = in_rows(multiplies ? 1 : 0),
          .scales = in_rows(kNBitsScales),
          .zero_points = in_rows(kNBitsZeroPoints)};
}

std::optional<BlockWeights> BlockWeights::OfDequantized(const Node& node, int depth_axis) {
  const Shape& shape = node.input(0)->shape;
  const Value& scales = *node.input(1);
  const std::optional<SourceCodes> codes = SourceCodes::Of(*node.input(0));
  const std::optional<SourceCodes> zero_points =
      node.input(2) != nullptr ? SourceCodes::Of(*node.input(2)) : std::nullopt;
  if (!codes || shape.rank() != 2 || shape.element_count() == 0 || !scales.is_constant() ||
      scales.dtype != DType::kFloat32 ||
      (node.input(2) != nullptr && (!zero_points || zero_points->bits != codes->bits))) {
    return std::nullopt;
  }

  const int64_t rows = shape[1 - depth_axis];
  BlockWeights weights{
      .bits = codes->bits, .block_size = shape[depth_axis], .depth = shape[depth_axis]};
  const bool is_uniform = scales.shape.element_count() == 1;
  const bool is_blocked = !is_uniform && node.attrs.Int("block_size", 0) > 0;
  if (!is_blocked && weights.bits == 8) return std::nullopt;  // Other kernels take those.
  Pitches per_block;
  if (!is_uniform) {
    const bool varies_with_depth = NormalizeAxis(node.attrs.Int("axis", 1), 2) == depth_axis;
    if (varies_with_depth != is_blocked) return std::nullopt;
    per_block = is_blocked ? Pitches::Of(scales.shape, depth_axis) : Pitches{.row = 1};
  }
  if (is_blocked) weights.block_size = node.attrs.Int("block_size");

  const Pitches per_code = Pitches::Of(shape, depth_axis);
  weights.codes = CodeRows(rows, weights.depth, weights.bits, [&](int64_t row, int64_t column) {
    return (*codes)[per_code.Index(row, column)];
  });
  const int64_t blocks = CeilDiv(weights.depth, weights.block_size);
  weights.zero_points = CodeRows(rows, blocks, weights.bits, [&](int64_t row, int64_t block) {
    return zero_points ? (*zero_points)[per_block.Index(row, block)] : codes->flip;
  });
  weights.scales = Tensor::Uninitialized(DType::kFloat32, {rows, blocks});
  const float* from = scales.view().as<float>();
  const std::span<float> to = weights.scales.values<float>();
  for (int64_t index = 0; index < std::ssize(to); ++index) {
    to[index] = from[per_block.Index(index / blocks, index % blocks)];
  }
  return weights;
}

bool BlockWeights::IsFinite() const {
  const auto is_finite = [](const Tensor& tensor) {
    return !tensor.defined() || !IsFloat(tensor.dtype()) ||
           std::isfinite(MagnitudesOf(tensor).largest);
  };
  return is_finite(scales) && is_finite(zero_points);
}

void BlockWeights::Shrink() {
  MergeEqualBlocks(*this);
  const BlockMatrix matrix = MatrixOf(*this);
  const auto is_middle = [&](int64_t row, int64_t block) {
    return matrix.ZeroPoint(row, block) == matrix.middle_code();
  };
  if (zero_points.defined() && EveryBlock(matrix, is_middle)) zero_points = {};
  scales = AsExactHalves(scales).value_or(scales);
}

bool BlockWeights::IsTiedTo(const BlockWeights& other) const {
  return codes.data() == other.codes.data() && codes.shape() == other.codes.shape() &&
         bits == other.bits && block_size == other.block_size && depth == other.depth &&
         HaveSameElements(scales, other.scales) && HaveSameElements(zero_points, other.zero_points);
}

}  // namespace lamina
