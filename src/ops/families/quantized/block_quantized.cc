// Weights of 2, 4 or 8 bits in blocks: ONNX Runtime's operators, and those that the compiler makes
// of them. ops/forms/blocks.h has the layout. The reference kernels widen one row at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/stop_signal.h"
#include "ops/activation.h"
#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/blocks.h"
#include "ops/forms/rows.h"

namespace lamina {
namespace {

// Calls finish(element of the output, sum) for each element of x @ transpose(matrix).
template <typename Finish>
void MultiplyByBlocks(std::span<const float> x, const BlockMatrix& matrix, Workspace& workspace,
                      const Finish& finish) {
  const std::span<float> weights = workspace.Take<float>(matrix.depth);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    matrix.WidenRow(row, weights.data());
    PollStop(std::ssize(x));
    for (int64_t vector = 0; vector < std::ssize(x) / matrix.depth; ++vector) {
      finish(vector * matrix.rows + row,
             std::inner_product(weights.begin(), weights.end(), &x[vector * matrix.depth], 0.0));
    }
  }
}

Shape BlockProductShape(const Operation& op, const BlockMatrix& matrix) {
  RequireRank(op, 0, 1, Shape::kMaxRank);
  Shape shape = op.input(0).shape;
  if (shape.has_rank()) {
    MergeDims(shape.back(), matrix.depth, "K");
    shape[shape.rank() - 1] = matrix.rows;
  }
  return shape;
}

void GatherBlockRows(const BlockMatrix& table, int64_t entries, const TensorView& indices,
                     const TensorView& output) {
  if (output.dtype != DType::kFloat32) ThrowUnsupportedType(output.dtype);
  float* values = output.as<float>();
  for (int64_t position = 0; position < indices.count(); ++position) {
    const int64_t entry = TableRow(indices.IntAt(position), entries);
    const int64_t rows_per_entry = table.rows / entries;
    for (int64_t row = 0; row < rows_per_entry; ++row, values += table.depth) {
      table.WidenRow(entry * rows_per_entry + row, values);
    }
  }
}

void InferMatMulNBits(const Operation& op) {
  const BlockMatrix matrix = BlockMatrix::OfMatMulNBits(op);
  if (op.has_input(kNBitsBlockOrder)) ThrowUnsupported("g_idx is not supported");
  RequireType(op, 0, {DType::kFloat32, DType::kFloat16});
  RequireType(op, 1, {DType::kUint8});
  const int64_t bytes = CheckedMul(matrix.rows, matrix.row_bytes);
  if (matrix.codes.shape.is_static() && matrix.codes.count() != bytes) {
    ThrowInvalid("input 1 has the shape {}, and needs {} elements", matrix.codes.shape.ToString(),
                 bytes);
  }
  matrix.CheckQuantizers();
  RequireShape(op, kNBitsBias, {matrix.rows});
  SetOutput(op, 0, RequireFloats(op, {kNBitsScales, kNBitsBias}), BlockProductShape(op, matrix));
}

// accuracy_level allows less precision than this, but never asks for it.
void RunMatMulNBits(const Operation& op, Workspace workspace) {
  if (op.input(0).dtype != DType::kFloat32) ThrowUnsupportedType(op.input(0).dtype);
  const BlockMatrix matrix = BlockMatrix::OfMatMulNBits(op);
  const std::span<const float> x(op.input(0).as<float>(), op.input(0).count());
  MultiplyByBlocks(x, matrix, workspace, [&](int64_t index, double sum) {
    if (op.has_input(kNBitsBias)) sum += op.input(kNBitsBias).DoubleAt(index % matrix.rows);
    op.output(0).as<float>()[index] = static_cast<float>(sum);
  });
}

void InferGatherBlocks(const Operation& op) {
  RequireType(op, 0, {DType::kUint8});
  RequireRank(op, 0, 2, Shape::kMaxRank);
  RequireType(op, 1, kIndexTypes);
  const BlockMatrix matrix = BlockMatrix::OfGatherBlockQuantized(op);
  matrix.CheckQuantizers();
  const Shape& table = op.input(0).shape;
  op.output(0).dtype = matrix.scales.dtype;
  if (!table.has_rank() || !op.input(1).shape.has_rank()) return;
  if (NormalizeAxis(op.attrs->Int("gather_axis", 0), table.rank()) != 0 ||
      NormalizeAxis(op.attrs->Int("quantize_axis", 1), table.rank()) != table.rank() - 1) {
    ThrowInvalid("a uint8 table is gathered along its first axis, and quantised along its last");
  }
  Shape shape = op.input(1).shape;
  for (int axis = 1; axis < table.rank() - 1; ++axis) shape.push_back(table[axis]);
  shape.push_back(matrix.depth);
  op.output(0).shape = shape;
}

void RunGatherBlocks(const Operation& op, Workspace /*workspace*/) {
  GatherBlockRows(BlockMatrix::OfGatherBlockQuantized(op), op.input(0).shape[0], op.input(1),
                  op.output(0));
}

BlockMatrix CheckedBlockMatrix(const Operation& op) {
  CountAttribute(op, "block_size", 0);
  CountAttribute(op, "depth", 0);
  RequireType(op, fused::kBlockCodes, {DType::kUint8});
  RequireRank(op, fused::kBlockCodes, 2);
  const BlockMatrix matrix = BlockMatrix::Of(op);
  if (matrix.bits != 4 && matrix.bits != 8) ThrowInvalid("bits is {}", matrix.bits);
  if (IsKnown(matrix.row_bytes) && matrix.row_bytes < matrix.BytesFor(matrix.depth)) {
    ThrowInvalid("rows of {} bytes cannot hold {} codes", matrix.row_bytes, matrix.depth);
  }
  matrix.CheckQuantizers();
  if (matrix.scales.dtype != DType::kFloat32 && matrix.scales.dtype != DType::kFloat16) {
    ThrowUnsupportedType(matrix.scales.dtype);
  }
  return matrix;
}

void InferBlockMatMul(const Operation& op) {
  const BlockMatrix matrix = CheckedBlockMatrix(op);
  Activation::Read(*op.attrs);
  if (op.attrs->Flag("rounds_input") &&
      std::min(matrix.block_size, matrix.depth) > BlockRounding::kLongestBlock) {
    ThrowInvalid("its blocks are too long for 32-bit sums");
  }
  const Shape shape = BlockProductShape(op, matrix);
  RequireType(op, fused::kBlockX, {DType::kFloat32});
  RequireShape(op, fused::kBlockBias, {matrix.rows});
  RequireShape(op, fused::kBlockResidual, shape);
  RequireShape(op, fused::kBlockGate, shape);
  SetOutput(op, 0, RequireFloats(op, {fused::kBlockBias, fused::kBlockResidual, fused::kBlockGate}),
            shape);
}

void RoundRowInBlocks(std::span<float> row, int64_t block_size) {
  const auto for_each_block = [&](const auto& visit) {
    for (std::span<float> rest = row; !rest.empty();) {
      const std::span<float> block = rest.first(std::min(block_size, std::ssize(rest)));
      float largest = 0;
      for (const float value : block) {
        largest = std::max(largest, std::isnan(value) ? INFINITY : std::abs(value));
      }
      visit(block, largest);
      rest = rest.subspan(block.size());
    }
  };
  bool is_in_range = true;
  for_each_block([&](std::span<float>, float largest) {
    is_in_range = is_in_range && BlockRounding::IsInRange(largest);
  });
  if (!is_in_range) return;
  for_each_block([](std::span<float> block, float largest) {
    for (float& value : block) {
      value = std::nearbyint(value * BlockRounding::StepsPerUnit(largest)) *
              BlockRounding::Step(largest);
    }
  });
}

void RunBlockMatMul(const Operation& op, Workspace workspace) {
  const BlockMatrix matrix = BlockMatrix::Of(op);
  const std::span<float> x = workspace.Take<float>(op.input(0).count());
  std::copy_n(op.input(0).as<float>(), x.size(), x.begin());
  for (size_t at = 0; op.attrs->Flag("rounds_input") && at < x.size(); at += matrix.depth) {
    RoundRowInBlocks(x.subspan(at, matrix.depth), matrix.block_size);
  }
  const Activation activation = Activation::Read(*op.attrs);
  const auto operand = [&](int input, int64_t index, double fallback) {
    return op.has_input(input) ? op.input(input).DoubleAt(index) : fallback;
  };
  MultiplyByBlocks(x, matrix, workspace, [&](int64_t index, double sum) {
    sum += operand(fused::kBlockBias, index % matrix.rows, 0) +
           operand(fused::kBlockResidual, index, 0);
    op.output(0).as<float>()[index] =
        static_cast<float>(activation.Apply(sum) * operand(fused::kBlockGate, index, 1));
  });
}

std::optional<RowRange> BlockProductRows(const Operation& op, int input, RowRange rows) {
  if (input != fused::kBlockX && input != fused::kBlockResidual && input != fused::kBlockGate) {
    return std::nullopt;
  }
  return LeadingRows(op, input, rows, op.output(0).rank() - 1);
}

void InferBlockGather(const Operation& op) {
  const BlockMatrix matrix = CheckedBlockMatrix(op);
  RequireType(op, 0, kIndexTypes);
  Shape shape = op.input(0).shape;
  if (shape.has_rank()) shape.push_back(matrix.depth);
  SetOutput(op, 0, DType::kFloat32, shape);
}

void RunBlockGather(const Operation& op, Workspace /*workspace*/) {
  const BlockMatrix table = BlockMatrix::Of(op);
  GatherBlockRows(table, table.rows, op.input(0), op.output(0));
}

void InferUnpackNibbles(const Operation& op) {
  const Shape shape(op.attrs->Ints("shape"));
  if (!shape.is_static()) ThrowInvalid("its shape has a negative dimension");
  RequireType(op, 0, {DType::kUint8});
  RequireShape(op, 0, {CeilDiv(shape.element_count(), 2)});
  SetOutput(op, 0, op.attrs->Flag("signed") ? DType::kInt8 : DType::kUint8, shape);
}

void RunUnpackNibbles(const Operation& op, Workspace /*workspace*/) {
  const int sign = op.attrs->Flag("signed") ? 8 : 0;
  const std::span<uint8_t> bytes(op.output(0).as<uint8_t>(), op.output(0).count());
  for (int64_t index = 0; index < std::ssize(bytes); ++index) {
    bytes[index] =
        static_cast<uint8_t>((CodeAt(op.input(0).as<uint8_t>(), index, 4) ^ sign) - sign);
  }
}

double BlockProductFlops(const Operation& op) {
  return 2 * OneFlopPerOutput(op) * static_cast<double>(op.input(0).shape.back());
}

int64_t WidenedRowBytes(const Operation& op) {
  return Workspace::BytesFor<float>(op.input(0).shape.back());
}

constexpr OpDef kBlockQuantizedOps[] = {
    {.name = kMatMulNBitsOp,
     .inputs = {3, 6},
     .attributes = "K N accuracy_level bits block_size",
     .infer = InferMatMulNBits,
     .run = RunMatMulNBits,
     .workspace_bytes = WidenedRowBytes,
     .flops = BlockProductFlops},
    {.name = kGatherBlockQuantizedOp,
     .inputs = {3, 4},
     .attributes = "bits block_size gather_axis quantize_axis",
     .infer = InferGatherBlocks,
     .run = RunGatherBlocks,
     .flops = OneFlopPerOutput},
    {.name = fused::kBlockMatMul,
     .inputs = {2, 7},
     .attributes = "bits block_size depth rounds_input activation activation_alpha activation_beta",
     .infer = InferBlockMatMul,
     .run = RunBlockMatMul,
     .workspace_bytes =
         [](const Operation& op) {
           return CheckedAdd(WidenedRowBytes(op), Workspace::BytesFor<float>(op.input(0).count()));
         },
     .flops = BlockProductFlops,
     .input_rows = BlockProductRows},
    {.name = fused::kBlockGather,
     .inputs = {3, 4},
     .attributes = "bits block_size depth",
     .infer = InferBlockGather,
     .run = RunBlockGather},
    {.name = fused::kUnpackNibbles,
     .attributes = "shape signed",
     .infer = InferUnpackNibbles,
     .run = RunUnpackNibbles},
};

}  // namespace

Family<OpDef> BlockQuantizedOps() { return kFamilyOf<kBlockQuantizedOps>; }

}  // namespace lamina
