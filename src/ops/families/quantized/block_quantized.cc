// ONNX Runtime's weights of 2, 4 or 8 bits, with a scale and a zero point for each block of a row.
// They stay packed, and are widened one row at a time.
#include <algorithm>
#include <numeric>

#include "base/stop_signal.h"
#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"

namespace lamina {
namespace {

// How rows of codes are stored. Codes fill a byte from its low bits up, and so do zero points that
// are not floats. Both start each row on a new byte.
struct BlockedRows {
  int64_t bits = 4;
  int64_t block_size = 0;
  int64_t columns = 0;  // It may be unknown.

  static BlockedRows Read(const Operation& op, int64_t default_block_size) {
    const int64_t bits = op.attrs->Int("bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) ThrowUnsupported("{} bits are not supported", bits);
    const int64_t block_size = CountAttribute(op, "block_size", default_block_size);
    if (block_size % 8 != 0) ThrowInvalid("block_size is {}, and not a multiple of 8", block_size);
    return {bits, block_size};
  }

  int64_t per_byte() const { return 8 / bits; }
  int64_t blocks() const { return IsKnown(columns) ? CeilDiv(columns, block_size) : kUnknownDim; }
  int64_t BytesFor(int64_t count) const {
    return IsKnown(count) ? CeilDiv(count, per_byte()) : kUnknownDim;
  }

  int Code(const uint8_t* row, int64_t index) const {
    const int64_t bit = index * bits;
    return (row[bit >> 3] >> (bit & 7)) & ((1 << bits) - 1);
  }
};

void RequireElementCount(const Operation& op, int input, int64_t count) {
  if (!op.has_input(input) || !op.input(input).shape.is_static() || !IsKnown(count)) return;
  if (op.input(input).count() == count) return;
  ThrowInvalid("input {} has the shape {}, and needs {} elements", input,
               op.input(input).shape.ToString(), count);
}

// In both operators the scales and zero points are these inputs.
constexpr int kBlockScales = 2;
constexpr int kBlockZeroPoints = 3;

void RequireBlockQuantizers(const Operation& op, const BlockedRows& form, int64_t rows) {
  RequireType(op, kBlockScales, kFloatTypes);
  RequireType(op, kBlockZeroPoints, kFloatTypes | TypeSet{DType::kUint8});
  RequireElementCount(op, kBlockScales, MulDims(rows, form.blocks()));
  const bool packed = op.has_input(kBlockZeroPoints) && !IsFloat(op.input(kBlockZeroPoints).dtype);
  RequireElementCount(op, kBlockZeroPoints,
                      MulDims(rows, packed ? form.BytesFor(form.blocks()) : form.blocks()));
}

double BlockZeroPoint(const Operation& op, const BlockedRows& form, int64_t row, int64_t block) {
  if (!op.has_input(kBlockZeroPoints)) return 1 << (form.bits - 1);
  const TensorView& points = op.input(kBlockZeroPoints);
  if (IsFloat(points.dtype)) return points.DoubleAt(row * form.blocks() + block);
  return form.Code(points.as<uint8_t>() + row * form.BytesFor(form.blocks()), block);
}

void WidenRow(const Operation& op, const BlockedRows& form, int64_t row, const uint8_t* codes,
              float* values) {
  for (int64_t block = 0; block < form.blocks(); ++block) {
    const double scale = op.input(kBlockScales).DoubleAt(row * form.blocks() + block);
    const double zero_point = BlockZeroPoint(op, form, row, block);
    const int64_t begin = block * form.block_size;
    const int64_t end = begin + std::min(form.block_size, form.columns - begin);
    for (int64_t column = begin; column < end; ++column) {
      values[column] = static_cast<float>((form.Code(codes, column) - zero_point) * scale);
    }
  }
}

constexpr int kNBitsBlockOrder = 4;
constexpr int kNBitsBias = 5;

BlockedRows NBitsForm(const Operation& op) {
  BlockedRows form = BlockedRows::Read(op, 0);
  form.columns = CountAttribute(op, "K", 0);
  return form;
}

// The last block is padded.
int64_t NBitsRowBytes(const BlockedRows& form) {
  return CheckedMul(form.blocks(), form.BytesFor(form.block_size));
}

void InferMatMulNBits(const Operation& op) {
  const BlockedRows form = NBitsForm(op);
  const int64_t rows = CountAttribute(op, "N", 0);
  if (op.has_input(kNBitsBlockOrder)) ThrowUnsupported("g_idx is not supported");
  RequireType(op, 0, {DType::kFloat32, DType::kFloat16});
  RequireRank(op, 0, 1, Shape::kMaxRank);
  RequireType(op, 1, {DType::kUint8});
  RequireElementCount(op, 1, CheckedMul(rows, NBitsRowBytes(form)));
  RequireBlockQuantizers(op, form, rows);
  RequireShape(op, kNBitsBias, {rows});
  Shape shape = op.input(0).shape;
  if (shape.has_rank()) {
    MergeDims(shape.back(), form.columns, "K");
    shape[shape.rank() - 1] = rows;
  }
  SetOutput(op, 0, RequireFloats(op, {kBlockScales, kNBitsBias}), shape);
}

// accuracy_level allows less precision than this, but never asks for it.
void RunMatMulNBits(const Operation& op, Workspace workspace) {
  if (op.input(0).dtype != DType::kFloat32) ThrowUnsupportedType(op.input(0).dtype);
  const BlockedRows form = NBitsForm(op);
  const std::span<float> weights = workspace.Take<float>(form.columns);
  const int64_t outputs = op.output(0).shape.back();
  const int64_t vectors = op.output(0).count() / outputs;
  for (int64_t row = 0; row < outputs; ++row) {
    WidenRow(op, form, row, op.input(1).as<uint8_t>() + row * NBitsRowBytes(form), weights.data());
    PollStop(vectors * form.columns);
    const double bias = op.has_input(kNBitsBias) ? op.input(kNBitsBias).DoubleAt(row) : 0;
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const float* x = op.input(0).as<float>() + vector * form.columns;
      op.output(0).as<float>()[vector * outputs + row] =
          static_cast<float>(std::inner_product(weights.begin(), weights.end(), x, bias));
    }
  }
}

BlockedRows TableForm(const Operation& op) {
  BlockedRows form = BlockedRows::Read(op, 128);
  form.columns = MulDims(DimOf(op.input(0).shape, -1), form.per_byte());
  return form;
}

void InferGatherBlocks(const Operation& op) {
  RequireType(op, 0, {DType::kUint8});
  RequireRank(op, 0, 2, Shape::kMaxRank);
  RequireType(op, 1, kIndexTypes);
  const BlockedRows form = TableForm(op);
  const Shape& table = op.input(0).shape;
  op.output(0).dtype = op.input(kBlockScales).dtype;
  RequireBlockQuantizers(op, form,
                         table.has_rank() ? DimProduct(table, 0, table.rank() - 1) : kUnknownDim);
  if (!table.has_rank() || !op.input(1).shape.has_rank()) return;
  if (NormalizeAxis(op.attrs->Int("gather_axis", 0), table.rank()) != 0 ||
      NormalizeAxis(op.attrs->Int("quantize_axis", 1), table.rank()) != table.rank() - 1) {
    ThrowInvalid("a uint8 table is gathered along its first axis, and quantised along its last");
  }
  Shape shape = op.input(1).shape;
  for (int axis = 1; axis < table.rank() - 1; ++axis) shape.push_back(table[axis]);
  shape.push_back(form.columns);
  op.output(0).shape = shape;
}

void RunGatherBlocks(const Operation& op, Workspace /*workspace*/) {
  if (op.output(0).dtype != DType::kFloat32) ThrowUnsupportedType(op.output(0).dtype);
  const BlockedRows form = TableForm(op);
  const TensorView& table = op.input(0);
  const int64_t entries = table.shape[0];
  const int64_t rows_per_entry = DimProduct(table.shape, 1, table.rank() - 1);
  float* values = op.output(0).as<float>();
  for (int64_t position = 0; position < op.input(1).count(); ++position) {
    const int64_t index = op.input(1).IntAt(position);
    if (index < -entries || index >= entries) {
      ThrowInvalid("index {} is outside a table of {} rows", index, entries);
    }
    const int64_t first = (index < 0 ? index + entries : index) * rows_per_entry;
    for (int64_t row = first; row < first + rows_per_entry; ++row, values += form.columns) {
      WidenRow(op, form, row, table.as<uint8_t>() + row * table.shape.back(), values);
    }
  }
}

constexpr OpDef kBlockQuantizedOps[] = {
    {.name = "com.microsoft.MatMulNBits",
     .inputs = {3, 6},
     .attributes = "K N accuracy_level bits block_size",
     .infer = InferMatMulNBits,
     .run = RunMatMulNBits,
     .workspace_bytes =
         [](const Operation& op) { return Workspace::BytesFor<float>(NBitsForm(op).columns); },
     .flops =
         [](const Operation& op) {
           return 2 * OneFlopPerOutput(op) * static_cast<double>(NBitsForm(op).columns);
         }},
    {.name = "com.microsoft.GatherBlockQuantized",
     .inputs = {3, 4},
     .attributes = "bits block_size gather_axis quantize_axis",
     .infer = InferGatherBlocks,
     .run = RunGatherBlocks,
     .flops = OneFlopPerOutput},
};

}  // namespace

std::span<const OpDef> BlockQuantizedOps() { return kBlockQuantizedOps; }

}  // namespace lamina
