#include "kernels/cpu/blocks/packing.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/simd/half_bits.h"

namespace lamina::cpu {
namespace {

using ZeroPoints = BlockLayout::ZeroPoints;

template <typename T>
T ElementAt(const void* array, int64_t index) {
  T element;
  std::memcpy(&element, static_cast<const std::byte*>(array) + index * sizeof(T), sizeof(T));
  return element;
}

template <typename T>
void SetElement(uint8_t* array, int64_t index, T element) {
  std::memcpy(array + index * sizeof(T), &element, sizeof(T));
}

// Moves four nibbles to the low halves of four bytes.
uint32_t SpreadNibbles(uint32_t nibbles) {
  const uint32_t pairs = (nibbles | nibbles << 8) & 0x00FF00FF;
  return (pairs | pairs << 4) & 0x0F0F0F0F;
}

// The 32 bits of codes from `first` on, with zeros from `end` on.
uint32_t WordOfCodes(const uint8_t* row, int64_t first, int64_t end, int bits) {
  const int count = 32 / bits;
  if (first + count <= end && first * bits % 8 == 0) {
    return ElementAt<uint32_t>(row + first * bits / 8, 0);
  }
  uint32_t word = 0;
  for (int index = 0; index < count && first + index < end; ++index) {
    word |= static_cast<uint32_t>(CodeAt(row, first + index, bits)) << (index * bits);
  }
  return word;
}

void PackHeader(const BlockMatrix& matrix, const BlockLayout& layout, int64_t row, int64_t block,
                uint8_t* header) {
  const int64_t lane = row % kBlockPanelColumns;
  const int64_t index = row * layout.blocks + block;
  if (layout.half_scales) {
    SetElement(header, lane, matrix.scales.as<uint16_t>()[index]);
  } else {
    SetElement(header, lane, matrix.scales.as<float>()[index]);
  }
  uint8_t* zero_points = header + layout.scale_bytes();
  if (layout.zero_points == ZeroPoints::kFloats) {
    SetElement(zero_points, lane, static_cast<float>(matrix.ZeroPoint(row, block)));
  } else if (layout.zero_points == ZeroPoints::kCodes) {
    const int64_t bit = lane * layout.bits;
    zero_points[bit / 8] |= static_cast<int>(matrix.ZeroPoint(row, block)) << (bit % 8);
  }
}

void PackColumn(const BlockMatrix& matrix, const BlockLayout& layout, int64_t row, uint8_t* panel) {
  const uint8_t* codes = matrix.RowCodes(row);
  const int bits = layout.bits;
  for (int64_t block = 0; block < layout.blocks; ++block) {
    uint8_t* to = panel + block * layout.block_bytes();
    PackHeader(matrix, layout, row, block, to);
    to += layout.header_bytes;
    const int64_t begin = block * layout.block_size;
    const int64_t end = begin + layout.DepthOf(block);
    for (int64_t first = begin; first < end; first += 32 / bits, to += kGroupBytes) {
      uint32_t word = WordOfCodes(codes, first, end, bits);
      if (bits == 4) word = SpreadNibbles(word & 0xFFFF) | SpreadNibbles(word >> 16) << 4;
      SetElement(to, row % kBlockPanelColumns, word);
    }
  }
}

float PackedZeroPoint(const BlockLayout& layout, const uint8_t* header, int64_t lane) {
  const uint8_t* zero_points = header + layout.scale_bytes();
  if (layout.zero_points == ZeroPoints::kFloats) return ElementAt<float>(zero_points, lane);
  return static_cast<float>(layout.zero_points == ZeroPoints::kCodes
                                ? CodeAt(zero_points, lane, layout.bits)
                                : 1 << (layout.bits - 1));
}

}  // namespace

BlockLayout BlockLayout::Of(const BlockMatrix& matrix) {
  BlockLayout layout{.bits = static_cast<int>(matrix.bits),
                     .half_scales = matrix.scales.dtype == DType::kFloat16,
                     .columns = matrix.rows,
                     .depth = matrix.depth,
                     .block_size = std::min(matrix.block_size, matrix.depth),
                     .blocks = matrix.blocks()};
  layout.block_steps = CeilDiv(layout.block_size, kStepCodes);
  layout.last_block_steps = CeilDiv(layout.DepthOf(layout.blocks - 1), kStepCodes);
  layout.header_bytes = layout.scale_bytes();
  if (matrix.zero_points.present()) {
    const bool coded = matrix.has_coded_zero_points();
    layout.zero_points = coded ? ZeroPoints::kCodes : ZeroPoints::kFloats;
    layout.header_bytes += kBlockPanelColumns * (coded ? layout.bits : 32) / 8;
  }
  // With one block it costs next to nothing to keep the groups within cache lines.
  if (layout.blocks == 1) layout.header_bytes = RoundUp(layout.header_bytes, kGroupBytes);
  layout.panel_bytes = CheckedAdd(CheckedMul(layout.blocks, layout.header_bytes),
                                  CheckedMul(layout.steps(), layout.step_bytes()));
  return layout;
}

void PackBlocks(const BlockMatrix& matrix, int64_t begin, int64_t end, uint8_t* packed) {
  const BlockLayout layout = BlockLayout::Of(matrix);
  for (int64_t row = begin; row < end; ++row) {
    uint8_t* panel = packed + (row - begin) / kBlockPanelColumns * layout.panel_bytes;
    if (row % kBlockPanelColumns == 0) std::memset(panel, 0, layout.panel_bytes);
    PackColumn(matrix, layout, row, panel);
  }
}

void WidenPackedColumn(const BlockLayout& layout, const uint8_t* packed, int64_t column,
                       float* values) {
  const int64_t lane = column % kBlockPanelColumns;
  const uint8_t* header = packed + column / kBlockPanelColumns * layout.panel_bytes;
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const uint8_t* start = header + block * layout.block_bytes();
    const float scale = layout.half_scales ? WidenHalf(ElementAt<uint16_t>(start, lane))
                                           : ElementAt<float>(start, lane);
    const float zero_point = PackedZeroPoint(layout, start, lane);
    const uint8_t* codes = start + layout.header_bytes + 4 * lane;
    const int64_t depth = layout.DepthOf(block);
    for (int64_t index = 0; index < depth; ++index) {
      const int code = layout.bits == 8
                           ? codes[index / 4 * kGroupBytes + index % 4]
                           : codes[index / 8 * kGroupBytes + index % 4] >> (index & 4) & 15;
      *values++ = (static_cast<float>(code) - zero_point) * scale;
    }
  }
}

}  // namespace lamina::cpu
