#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/cpu/blocks/packing.h"
#include "kernels/cpu/simd/dispatch.h"
#include "ops/activation.h"

// Products with weights in blocks. All routines work on the calling thread alone.
namespace lamina::cpu {

inline constexpr int kBlockTileRows = 8;
inline constexpr int kBlockStripColumns = 2 * kBlockPanelColumns;  // These are finished together.

// Some rows and columns of lamina.BlockMatMul. Pitches are in floats, from row to row.
struct BlockProduct {
  const BlockLayout* layout = nullptr;
  const uint8_t* weights = nullptr;
  int64_t rows = 0;
  // The pointers are still those of column 0. The first is a multiple of kBlockPanelColumns.
  int64_t column_begin = 0;
  int64_t column_end = 0;
  const float* x = nullptr;
  float* y = nullptr;
  int64_t y_pitch = 0;
  const float* bias = nullptr;
  const float* residual = nullptr;  // May be `y` itself, and so may the gate.
  int64_t residual_pitch = 0;
  const float* gate = nullptr;
  int64_t gate_pitch = 0;
  Activation activation;

  BlockProduct Rows(int64_t first, int64_t count) const {
    BlockProduct part = *this;
    part.rows = count;
    part.x += first * layout->depth;
    part.y += first * y_pitch;
    if (residual != nullptr) part.residual += first * residual_pitch;
    if (gate != nullptr) part.gate += first * gate_pitch;
    return part;
  }

  // Columns [begin, end) as a product of their own, whose weights are `panels`.
  BlockProduct Columns(int64_t begin, int64_t end, const uint8_t* panels) const {
    BlockProduct part = *this;
    part.weights = panels;
    part.column_begin = 0;
    part.column_end = end - begin;
    part.y += begin;
    if (bias != nullptr) part.bias += begin;
    if (residual != nullptr) part.residual += begin;
    if (gate != nullptr) part.gate += begin;
    return part;
  }
};

// What one block of one row needs besides its codes.
struct RoundedBlock {
  float step = 0;
  float sum = 0;       // Of the codes.
  int32_t offset = 0;  // A sum of products starts here, which takes the weights' middle code out.
};

// Rows of X as int8, in tiles of `slots` rows that are each read straight through.
struct RoundedRows {
  int64_t slots = 0;               // kBlockTileRows, or all the rows if there are fewer.
  int8_t* codes = nullptr;         // [tile][step][slot][kStepCodes]
  RoundedBlock* blocks = nullptr;  // [tile][block][slot]
};

struct BlockEngine {
  bool (*usable)() = nullptr;  // Null: wherever its instruction set is.
  int bits = 4;
  int middle_code = 0;  // For RoundedBlock::offset. Zero if it makes the codes signed itself.
  void (*multiply)(const BlockProduct& product, const RoundedRows& x) = nullptr;
};

struct RoundedBlockRoutines {
  std::span<const BlockEngine> engines;  // Best first.
  // Stops at the first row that BlockRounding leaves as it is, and returns the number done.
  int64_t (*round)(const BlockProduct& product, int middle_code, const RoundedRows& rounded);
};
LAMINA_DECLARE_SIMD(RoundedBlockRoutines)

struct FloatBlockRoutines {
  // One row, with the weights widened in registers. `scratch` holds kStepCodes for each step.
  void (*multiply_row)(const BlockProduct& product, float* scratch);
  // Any rows, with the weights widened into `scratch` for the float product, a piece at a time.
  // The gate may not be `y`.
  void (*multiply)(const BlockProduct& product, float* scratch);
};
LAMINA_DECLARE_SIMD(FloatBlockRoutines)

// The piece that FloatBlockRoutines::multiply widens.
inline constexpr int64_t kWidenedSteps = 24;
inline constexpr int64_t kWidenedPanels = 4;
inline int64_t WidenedBlockFloats(const BlockLayout& layout) {
  const int64_t steps =
      std::min(layout.steps(), kWidenedSteps) * std::min(layout.panels(), kWidenedPanels);
  return (steps + 1) * kStepCodes * kBlockPanelColumns;  // A padded step is written whole.
}

}  // namespace lamina::cpu
