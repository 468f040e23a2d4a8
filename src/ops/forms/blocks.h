#pragma once

#include <string_view>

#include "ops/op.h"

// Matrices of small codes, with a scale and a zero point for each block of a row:
//
//   W[n, k] = (codes[n, k] - zero_points[n, k / block_size]) * scales[n, k / block_size]
//
// The codes are unsigned, and fill a byte from its low bits up. So do zero points that are not
// floats. Both start each row on a new byte. Without zero points, the middle code stands for zero.
namespace lamina {
namespace fused {

// Y = activation(X @ transpose(W) + bias? + residual?) * gate?. X is [..., depth], the bias is [N],
// and the residual and the gate have Y's shape. The codes are [N, bytes], and the scales are
// float32 or float16. Attributes: `bits` (4 or 8), `block_size` and `depth`; activation; and
// `rounds_input`, with which each row of X is first rounded as BlockRounding says.
inline constexpr std::string_view kBlockMatMul = "lamina.BlockMatMul";
enum BlockMatMulInput {
  kBlockX,
  kBlockCodes,
  kBlockBias,
  kBlockResidual,
  kBlockScales,
  kBlockZeroPoints,
  kBlockGate,
};

// Y = Gather(W, indices), from the inputs indices, codes, scales and zero points.
inline constexpr std::string_view kBlockGather = "lamina.BlockGather";

// One of ONNX's int4 or uint4 tensors as int8 or uint8, from its bytes. The attributes `shape` and
// `signed` describe it.
inline constexpr std::string_view kUnpackNibbles = "lamina.UnpackNibbles";

}  // namespace fused

// ONNX Runtime's spellings. In both, the scales and zero points are inputs 2 and 3.
inline constexpr std::string_view kMatMulNBitsOp = "com.microsoft.MatMulNBits";
inline constexpr std::string_view kGatherBlockQuantizedOp = "com.microsoft.GatherBlockQuantized";
enum NBitsInput { kNBitsScales = 2, kNBitsZeroPoints, kNBitsBlockOrder, kNBitsBias };

// Element `index` of a run of codes.
inline int CodeAt(const uint8_t* codes, int64_t index, int64_t bits) {
  const int64_t bit = index * bits;
  return (codes[bit >> 3] >> (bit & 7)) & ((1 << bits) - 1);
}

// Its sizes may be unknown, and its tensors without data, until it is read.
struct BlockMatrix {
  int64_t bits = 4;
  int64_t block_size = 0;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t row_bytes = 0;  // Of the codes.
  TensorView codes;
  TensorView scales;
  TensorView zero_points;

  // Of lamina.BlockMatMul or lamina.BlockGather.
  static BlockMatrix Of(const Operation& op);
  static BlockMatrix OfMatMulNBits(const Operation& op);
  static BlockMatrix OfGatherBlockQuantized(const Operation& op);

  int64_t blocks() const { return IsKnown(depth) ? CeilDiv(depth, block_size) : kUnknownDim; }
  int64_t BytesFor(int64_t count) const {
    return IsKnown(count) ? CeilDiv(count, 8 / bits) : kUnknownDim;
  }
  int middle_code() const { return 1 << (bits - 1); }
  bool has_coded_zero_points() const { return zero_points.dtype == DType::kUint8; }

  // Throws unless the scales and zero points have the right types and sizes.
  void CheckQuantizers() const;

  const uint8_t* RowCodes(int64_t row) const { return codes.as<uint8_t>() + row * row_bytes; }
  double ZeroPoint(int64_t row, int64_t block) const;
  void WidenRow(int64_t row, float* values) const;
};

// The row of a table that an index names. Negative ones count from the end. Throws past either end.
int64_t TableRow(int64_t index, int64_t rows);

// How an input is rounded to int8: each block of a row by itself, to the nearest of 127 steps up to
// its largest magnitude, with ties to even. A row stays as it is if any block is out of range, so
// NaNs, infinities and tiny numbers have their usual effect.
struct BlockRounding {
  static constexpr float kSteps = 127;
  static constexpr int64_t kLongestBlock = 1 << 16;  // Its sum of products fits 32 bits.

  static bool IsInRange(float largest) {
    return largest == 0 || (largest >= 0x1p-64F && largest <= 0x1p64F);
  }
  static float StepsPerUnit(float largest) { return largest == 0 ? 0 : kSteps / largest; }
  static float Step(float largest) { return largest * (1 / kSteps); }
};

}  // namespace lamina
