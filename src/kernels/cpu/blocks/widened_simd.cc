// The product in float32, on weights that are widened as they are needed.
#include "kernels/cpu/blocks/panels_inl.h"
#include "kernels/cpu/matmul/gemm.h"

LAMINA_SIMD_BEGIN
namespace {

static_assert(kBlockPanelColumns == kPanelColumns &&
              kWidenedSteps * kStepCodes <= PackedLayout::kMaxSliceRows);

// Code `index` of a step, less its zero point. A mask and a factor take the place of a shift, since
// the factor joins the subtraction.
template <int kBits>
LAMINA_INLINE Reals CentredCodes(const uint8_t* step, int index, Reals zero_points) {
  const int group = index / 4;
  const int shift = index % 4 * 8 + (kBits == 4 ? group % 2 * 4 : 0);
  const auto words = LoadAll<WrappingInts>(step + group * kBits / 8 * kGroupBytes);
  if (shift + kBits == 32) return ToReals(SameBits<Ints>(words >> shift)) - zero_points;
  const Reals shifted = ToReals(SameBits<Ints>(words & (((1U << kBits) - 1) << shift)));
  return MulAddReals(shifted, AllReals(1.0F / static_cast<float>(1U << shift)), -zero_points);
}

// `x` has kStepCodes numbers for each step.
template <int kBits>
void MultiplyPanelByRow(const BlockLayout layout, const uint8_t* step, const float* x,
                        float* results) {
  constexpr int kChains = 4 / kPanelVectors;  // Enough sums that none waits for itself.
  Reals totals[kPanelVectors] = {};
  for (int64_t block = 0; block < layout.blocks; ++block) {
    const uint8_t* header = step;
    PrefetchToL1(header + kBlockPrefetchBytes);
    step += layout.header_bytes;
    Reals zero_points[kPanelVectors];
    LAMINA_UNROLL for (int vector = 0; vector < kPanelVectors; ++vector) {
      zero_points[vector] = LoadZeroPoints<kBits>(layout, header, vector * kLanes);
    }
    Reals sums[kPanelVectors][kChains] = {};
    for (int64_t steps = layout.StepsIn(block); steps > 0; --steps) {
      PrefetchStep<kBits>(step);
      LAMINA_UNROLL for (int index = 0; index < kStepCodes; ++index) {
        LAMINA_UNROLL for (int vector = 0; vector < kPanelVectors; ++vector) {
          Reals& sum = sums[vector][index % kChains];
          sum = MulAddReals(
              CentredCodes<kBits>(step + vector * kByteLanes, index, zero_points[vector]),
              AllReals(x[index]), sum);
        }
      }
      step += kBits / 2 * kGroupBytes;
      x += kStepCodes;
    }
    LAMINA_UNROLL for (int vector = 0; vector < kPanelVectors; ++vector) {
      LAMINA_UNROLL for (int chain = 1; chain < kChains; ++chain) {
        sums[vector][0] += sums[vector][chain];
      }
      totals[vector] = MulAddReals(
          sums[vector][0], LoadBlockScales(layout, header, vector * kLanes), totals[vector]);
    }
  }
  LAMINA_UNROLL for (int v = 0; v < kPanelVectors; ++v) StoreAll(totals[v], results + v * kLanes);
}

void MultiplyRowInRegisters(const BlockProduct& product, float* scratch) {
  const BlockLayout& layout = *product.layout;
  const float* x = product.x;
  if (layout.steps() * kStepCodes != layout.depth) {
    std::fill_n(scratch, layout.steps() * kStepCodes, 0.0F);
    for (int64_t block = 0; block < layout.blocks; ++block) {
      std::copy_n(x + block * layout.block_size, layout.DepthOf(block),
                  scratch + block * layout.block_steps * kStepCodes);
    }
    x = scratch;
  }
  const auto multiply = layout.bits == 4 ? MultiplyPanelByRow<4> : MultiplyPanelByRow<8>;
  alignas(kAlignment) float sums[kBlockStripColumns];
  for (int64_t strip = product.column_begin; strip < product.column_end;
       strip += kBlockStripColumns) {
    const int64_t end = std::min(strip + kBlockStripColumns, product.column_end);
    for (int64_t column = strip; column < end; column += kBlockPanelColumns) {
      multiply(layout, product.weights + column / kBlockPanelColumns * layout.panel_bytes, x,
               sums + (column - strip));
    }
    FinishBlockStrip(product, 0, 1, strip, sums);
  }
}

// How many inputs come before a step, counted over all blocks.
int64_t DepthBeforeStep(const BlockLayout& layout, int64_t step) {
  return std::min(layout.depth, step / layout.block_steps * layout.block_size +
                                    step % layout.block_steps * kStepCodes);
}

// Writes steps [begin, end) as a panel of the float product. A step's padding is written too, and
// then overwritten by what comes next.
template <int kBits>
void WidenPanel(const BlockLayout layout, const uint8_t* panel, int64_t begin, int64_t end,
                float* to) {
  int64_t block = begin / layout.block_steps;
  int64_t step = begin % layout.block_steps;
  for (int64_t left = end - begin; left > 0; ++block, step = 0) {
    const uint8_t* header = panel + block * layout.block_bytes();
    for (; step < layout.StepsIn(block) && left > 0; ++step, --left) {
      const uint8_t* codes = header + layout.header_bytes + step * layout.step_bytes();
      PrefetchStep<kBits>(codes);
      for (int lane = 0; lane < kBlockPanelColumns; lane += kLanes) {
        const Reals scales = LoadBlockScales(layout, header, lane);
        const Reals zero_points = LoadZeroPoints<kBits>(layout, header, lane);
        LAMINA_UNROLL for (int index = 0; index < kStepCodes; ++index) {
          StoreAll(CentredCodes<kBits>(codes + 4 * lane, index, zero_points) * scales,
                   to + index * kBlockPanelColumns + lane);
        }
      }
      to += std::min<int64_t>(layout.DepthOf(block) - step * kStepCodes, kStepCodes) *
            kBlockPanelColumns;
    }
  }
}

void ApplyBlockGate(const BlockProduct& product, int64_t begin, int64_t end) {
  for (int64_t row = 0; row < product.rows; ++row) {
    float* y = product.y + row * product.y_pitch;
    const float* gate = product.gate + row * product.gate_pitch;
    for (int64_t at = begin; at < end; at += kLanes) {
      StoreSome(LoadSome<Reals>(y + at, end - at) * LoadSome<Reals>(gate + at, end - at), y + at,
                end - at);
    }
  }
}

void MultiplyWidenedColumns(const BlockProduct& product, int64_t column, int64_t columns,
                            float* scratch) {
  const BlockLayout& layout = *product.layout;
  const auto widen = layout.bits == 4 ? WidenPanel<4> : WidenPanel<8>;
  const uint8_t* panels = product.weights + column / kBlockPanelColumns * layout.panel_bytes;
  Gemm gemm{.rows = product.rows,
            .a_pitch = layout.depth,
            .b = scratch,
            .c = product.y + column,
            .c_pitch = product.y_pitch,
            .bias = product.bias != nullptr ? product.bias + column : nullptr,
            .residual = product.residual != nullptr ? product.residual + column : nullptr,
            .residual_pitch = product.residual_pitch,
            .next_b = scratch};
  const int64_t piece_steps = CeilDiv(layout.steps(), CeilDiv(layout.steps(), kWidenedSteps));
  for (int64_t begin = 0; begin < layout.steps(); begin += piece_steps) {
    const int64_t end = std::min(begin + piece_steps, layout.steps());
    const int64_t first = DepthBeforeStep(layout, begin);
    gemm.a = product.x + first;
    gemm.layout = {.depth = DepthBeforeStep(layout, end) - first, .columns = columns};
    for (int64_t panel = 0; panel * kBlockPanelColumns < columns; ++panel) {
      widen(layout, panels + panel * layout.panel_bytes, begin, end,
            scratch + panel * gemm.layout.depth * kBlockPanelColumns);
    }
    if (end == layout.steps()) gemm.activation = product.activation;
    kGemmRoutines.multiply(gemm);
    gemm.bias = nullptr;
    gemm.residual = gemm.c;
    gemm.residual_pitch = gemm.c_pitch;
  }
  if (product.gate != nullptr) ApplyBlockGate(product, column, column + columns);
}

void MultiplyWidened(const BlockProduct& product, float* scratch) {
  constexpr int64_t kColumns = kWidenedPanels * kBlockPanelColumns;
  for (int64_t column = product.column_begin; column < product.column_end; column += kColumns) {
    MultiplyWidenedColumns(product, column, std::min(kColumns, product.column_end - column),
                           scratch);
  }
}

}  // namespace

const FloatBlockRoutines kFloatBlockRoutines = {.multiply_row = MultiplyRowInRegisters,
                                                .multiply = MultiplyWidened};

LAMINA_SIMD_END
