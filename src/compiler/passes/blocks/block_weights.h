#pragma once

#include <optional>

#include "graph/graph.h"
#include "ops/forms/blocks.h"

namespace lamina {

// A constant matrix in the form of ops/forms/blocks.h.
struct BlockWeights {
  int64_t bits = 4;
  int64_t block_size = 0;
  int64_t depth = 0;
  Tensor codes;  // Each of the three has a row for each of the matrix's.
  Tensor scales;
  Tensor zero_points;  // May be undefined.

  // Those of a MatMulNBits or a GatherBlockQuantized, which must be constant and in float32.
  static BlockWeights OfMicrosoftOperator(const Node& node);
  // The matrix that a DequantizeLinear gives, if it is in blocks along `depth_axis`, or has 4 bits
  // and the same scale all along that axis.
  static std::optional<BlockWeights> OfDequantized(const Node& node, int depth_axis);

  bool IsFinite() const;
  // Takes fewer bytes for the same values, where it can: float16 scales, no zero points, or one
  // block for a whole row.
  void Shrink();
  // Whether they have the very same codes, and equal scales and zero points.
  bool IsTiedTo(const BlockWeights& other) const;
};

}  // namespace lamina
