#pragma once

#include <cstdint>

#include "ops/forms/blocks.h"

// How a BlockMatrix is packed, which is the same for every instruction set and every kernel.
//
// Its rows are the columns of the product, and come in panels of 16. A panel is a run of blocks,
// so it is read straight through. Each block has the 16 scales, the 16 zero points if there are
// any, and then steps of 16 codes for each column. The last step of a block is padded with zeros.
//
// A step is four groups of [16 columns][4 consecutive codes], which is what the dot-product
// instructions read. With 4 bits, each odd group is in the high nibbles of the one before it.
namespace lamina::cpu {

inline constexpr int kBlockPanelColumns = 16;
inline constexpr int kStepCodes = 16;
inline constexpr int kStepGroups = 4;
inline constexpr int kGroupBytes = 64;

struct BlockLayout {
  // Codes lie as in a row of the matrix: two to a byte, if they have 4 bits.
  enum class ZeroPoints : uint8_t { kNone, kCodes, kFloats };

  static BlockLayout Of(const BlockMatrix& matrix);

  int64_t panels() const { return CeilDiv(columns, kBlockPanelColumns); }
  int64_t bytes() const { return CheckedMul(panels(), panel_bytes); }
  int64_t step_bytes() const { return bits * kStepCodes * kBlockPanelColumns / 8; }
  int64_t block_bytes() const { return header_bytes + block_steps * step_bytes(); }
  int64_t scale_bytes() const { return kBlockPanelColumns * (half_scales ? 2 : 4); }
  int64_t steps() const { return (blocks - 1) * block_steps + last_block_steps; }
  int64_t StepsIn(int64_t block) const {
    return block + 1 < blocks ? block_steps : last_block_steps;
  }
  int64_t DepthOf(int64_t block) const {
    return block + 1 < blocks ? block_size : depth - block * block_size;
  }

  int bits = 4;
  bool half_scales = false;
  ZeroPoints zero_points = ZeroPoints::kNone;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t block_size = 0;  // No more than the depth.
  int64_t blocks = 0;
  int64_t block_steps = 0;
  int64_t last_block_steps = 0;
  int64_t header_bytes = 0;  // The scales and zero points of a block.
  int64_t panel_bytes = 0;
};

// Writes the panels of the matrix's rows [begin, end). The first is a multiple of 16.
void PackBlocks(const BlockMatrix& matrix, int64_t begin, int64_t end, uint8_t* packed);

// What BlockMatrix::WidenRow gives for the same row.
void WidenPackedColumn(const BlockLayout& layout, const uint8_t* packed, int64_t column,
                       float* values);

}  // namespace lamina::cpu
