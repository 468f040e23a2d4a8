// The product on inputs that are rounded to int8. Each block's sum is exact in 32 bits, and joins
// a float32 total, times both scales.
#include <bit>

#include "kernels/cpu/blocks/units_inl.h"
#include "kernels/cpu/reduction/fold_inl.h"

LAMINA_SIMD_BEGIN
namespace {

// Combines all lanes, into each of them.
template <int kDistance = kLanes / 2, typename Combine, int... kLane>
LAMINA_INLINE Ints FoldIntLanes(Ints ints, const Combine& combine,
                                std::integer_sequence<int, kLane...> lanes) {
  ints = combine(ints, __builtin_shufflevector(ints, ints, (kLane ^ kDistance)...));
  if constexpr (kDistance > 1) return FoldIntLanes<kDistance / 2>(ints, combine, lanes);
  return ints;
}

struct LargerInts {
  LAMINA_INLINE Ints operator()(Ints a, Ints b) const { return a > b ? a : b; }
};
struct SummedInts {
  LAMINA_INLINE Ints operator()(Ints a, Ints b) const { return a + b; }
};

// `codes` advances by `pitch` for each step.
LAMINA_INLINE bool RoundBlock(const float* x, int64_t depth, int middle_code, int8_t* codes,
                              int64_t pitch, RoundedBlock& block) {
  constexpr auto kEveryLane = std::make_integer_sequence<int, kLanes>();
  // Magnitudes are ordered as their bits are, with NaNs above all.
  Ints magnitudes{};
  for (int64_t index = 0; index < depth; index += kLanes) {
    magnitudes = LargerInts()(magnitudes, LoadSome<Ints>(x + index, depth - index) & INT32_MAX);
  }
  const int32_t largest_bits = FoldIntLanes(magnitudes, LargerInts(), kEveryLane)[0];
  const auto largest = std::bit_cast<float>(largest_bits);
  if (!BlockRounding::IsInRange(largest)) return false;

  const Reals steps_per_unit = AllReals(BlockRounding::StepsPerUnit(largest));
  const Reals limit = AllReals(BlockRounding::kSteps);
  Ints sums{};
  for (int64_t first = 0; first < depth; first += kStepCodes, codes += pitch) {
    LAMINA_UNROLL for (int lane = 0; lane < kStepCodes; lane += kLanes) {
      const int64_t count = depth - first - lane;
      const Reals values = count > 0 ? LoadSome<Reals>(x + first + lane, count) : Reals{};
      const Ints rounded = RoundWithin(values * steps_per_unit, -limit, limit);
      StoreAll(LowBytes(rounded), codes + lane);
      sums += rounded;
    }
  }
  const int32_t sum = FoldIntLanes(sums, SummedInts(), kEveryLane)[0];
  block = {BlockRounding::Step(largest), static_cast<float>(sum), -middle_code * sum};
  return true;
}

// The rounded rows from `row` on, up to the end of its tile.
LAMINA_INLINE RoundedRows FromRow(const BlockLayout& layout, const RoundedRows& rows, int64_t row) {
  const int64_t slot = row % kBlockTileRows;
  return {rows.slots, rows.codes + ((row - slot) * layout.steps() + slot) * kStepCodes,
          rows.blocks + (row - slot) * layout.blocks + slot};
}

bool RoundRow(const BlockLayout layout, const float* x, int middle_code, RoundedRows to) {
  const int64_t pitch = to.slots * kStepCodes;
  for (int64_t block = 0; block < layout.blocks; ++block) {
    if (!RoundBlock(x + block * layout.block_size, layout.DepthOf(block), middle_code,
                    to.codes + block * layout.block_steps * pitch, pitch,
                    to.blocks[block * to.slots])) {
      return false;
    }
  }
  return true;
}

int64_t RoundRows(const BlockProduct& product, int middle_code, const RoundedRows& rounded) {
  const BlockLayout& layout = *product.layout;
  int64_t done = 0;
  while (done < product.rows && RoundRow(layout, product.x + done * layout.depth, middle_code,
                                         FromRow(layout, rounded, done))) {
    ++done;
  }
  // A tile multiplies its unused rows too.
  for (int64_t row = done; row % rounded.slots != 0; ++row) {
    RoundedBlock* blocks = FromRow(layout, rounded, row).blocks;
    for (int64_t block = 0; block < layout.blocks; ++block) blocks[block * rounded.slots] = {};
  }
  return done;
}

// Where a tile's weights are. Its vectors lie side by side in one panel, or else in several.
struct TileWeights {
  const uint8_t* panel = nullptr;
  int lane = 0;
  int64_t next_panel = 0;  // In bytes.
  // Weights that are needed later, and how far to move on in them with each step.
  const uint8_t* ahead = nullptr;
  int64_t ahead_per_step = 0;
};

// Calls body(index) for each index below kCount. GCC unrolls a loop too late to give the elements
// of an array a register each, and then copies them about.
template <int kCount, typename Body>
LAMINA_INLINE void Unrolled(const Body& body) {
#if defined(LAMINA_SIMD_PORTABLE) || defined(LAMINA_SANITIZED)
  for (int index = 0; index < kCount; ++index) body(index);
#else
  if constexpr (kCount > 1) Unrolled<kCount - 1>(body);
  body(kCount - 1);
#endif
}

template <typename Unit, int kBits, int kRows, int kVectors>
class BlockTile {
 public:
  // Adds to `totals`, [kRows][kBlockStripColumns].
  [[gnu::noinline]] static void Multiply(const BlockLayout& given, const TileWeights& weights,
                                         const RoundedRows& x, float* totals) {
    const BlockLayout layout = given;  // Stores of totals cannot alias a local.
    const int64_t slots = kRows == 1 ? x.slots : kRows;
    const int lane = kVectors >= kPanelVectors ? 0 : weights.lane;
    const int64_t next_panel = weights.next_panel;
    const int64_t ahead_per_step = weights.ahead_per_step;
    const uint8_t* ahead = weights.ahead;
    const uint8_t* step = weights.panel;
    const int8_t* inputs = x.codes;
    const RoundedBlock* rounded = x.blocks;
    for (int64_t block = 0; block < layout.blocks; ++block, rounded += slots) {
      const uint8_t* header = step;
      if constexpr (kRows == 1) PrefetchToL1(header + kBlockPrefetchBytes);
      step += layout.header_bytes;
      Sums sums;
      Unrolled<kRows * kVectors>([&](int cell) LAMINA_INLINE_LAMBDA {
        sums[cell] = Ints{} + rounded[cell / kVectors].offset;
      });
      int64_t steps = layout.StepsIn(block);
      do {
        if constexpr (kRows == 1) {
          PrefetchStep<kBits>(step);
          // Sums of its own spare each step the wait for the one before.
          Sums part = {};
          AddStep(step + 4 * lane, next_panel, inputs, part);
          Unrolled<kVectors>([&](int cell) LAMINA_INLINE_LAMBDA { sums[cell] += part[cell]; });
        } else {
          PrefetchToL2(ahead);
          ahead += ahead_per_step;
          AddStep(step + 4 * lane, next_panel, inputs, sums);
        }
        step += kBits / 2 * kGroupBytes;
        inputs += slots * kStepCodes;
      } while (--steps != 0);
      Unrolled<kVectors>([&](int vector) LAMINA_INLINE_LAMBDA {
        AddBlock(layout, header + vector / kPanelVectors * next_panel,
                 lane + vector % kPanelVectors * kLanes, rounded, sums + vector,
                 totals + vector * kLanes);
      });
      // There are no registers left to keep many rows' totals in.
      if constexpr (kRows > 1) asm volatile("" ::: "memory");
    }
  }

 private:
  using Sums = Ints[kRows * kVectors];

  static LAMINA_INLINE void AddStep(const uint8_t* step, int64_t next_panel, const int8_t* inputs,
                                    Sums& sums) {
    Unrolled<kStepGroups / Unit::kGroups>([&](int part) LAMINA_INLINE_LAMBDA {
      const int group = part * Unit::kGroups;
      typename Unit::Weights weights[kVectors];
      Unrolled<kVectors>([&](int vector) LAMINA_INLINE_LAMBDA {
        weights[vector] = Unit::Load(
            step + vector / kPanelVectors * next_panel + vector % kPanelVectors * kByteLanes,
            group);
      });
      Unrolled<kRows * kVectors>([&](int cell) LAMINA_INLINE_LAMBDA {
        sums[cell] = Unit::Add(sums[cell], weights[cell % kVectors],
                               inputs + cell / kVectors * kStepCodes + 4 * group);
        // Only after a whole row, whose vectors share their loads of the inputs.
        if (kRows == 1 || (cell + 1) % kVectors != 0) return;
        Unrolled<kVectors>([&](int back) LAMINA_INLINE_LAMBDA { Settle(sums[cell - back]); });
      });
    });
  }

  // For one vector of columns.
  static LAMINA_INLINE void AddBlock(const BlockLayout& layout, const uint8_t* header, int lane,
                                     const RoundedBlock* rounded, const Ints* sums, float* totals) {
    Reals centred[kRows];
    Unrolled<kRows>([&](int row)
                        LAMINA_INLINE_LAMBDA { centred[row] = ToReals(sums[row * kVectors]); });
    if (layout.zero_points != BlockLayout::ZeroPoints::kNone) {
      const Reals shifts = AllReals(1 << (kBits - 1)) - LoadZeroPoints<kBits>(layout, header, lane);
      Unrolled<kRows>([&](int row) LAMINA_INLINE_LAMBDA {
        centred[row] = MulAddReals(shifts, AllReals(rounded[row].sum), centred[row]);
      });
    }
    const Reals scales = LoadBlockScales(layout, header, lane);
    Unrolled<kRows>([&](int row) LAMINA_INLINE_LAMBDA {
      float* total = totals + row * kBlockStripColumns;
      StoreAll(MulAddReals(centred[row], scales * rounded[row].step, LoadAll<Reals>(total)), total);
    });
  }
};

// The totals of one tile of rows, for the `columns` of a strip that exist.
template <typename Unit, int kBits, int kRows, int kVectors>
LAMINA_INLINE void MultiplyStrip(const BlockLayout& layout, const uint8_t* strip, int64_t columns,
                                 TileWeights& weights, const RoundedRows& x, float* totals) {
  // A strip of one panel is multiplied twice by a tile that spans two.
  weights.next_panel = columns > kBlockPanelColumns ? layout.panel_bytes : 0;
  for (int column = 0; column < columns; column += kVectors * kLanes) {
    weights.panel = strip + column / kBlockPanelColumns * layout.panel_bytes;
    weights.lane = column % kBlockPanelColumns;
    BlockTile<Unit, kBits, kRows, kVectors>::Multiply(layout, weights, x, totals + column);
    weights.ahead += layout.steps() * weights.ahead_per_step;
  }
}

constexpr int kTotals = kBlockTileRows * kBlockStripColumns;

// Finishing is a long chain of steps during which no weights are fetched, so it is done seldom.
template <typename Unit, int kBits>
void MultiplySingleRow(const BlockProduct& product, const RoundedRows& x) {
  const BlockLayout& layout = *product.layout;
  alignas(kAlignment) float totals[kTotals];
  for (int64_t column = product.column_begin; column < product.column_end; column += kTotals) {
    LAMINA_UNROLL for (int index = 0; index < kTotals; index += kLanes) {
      StoreAll(Reals{}, totals + index);
    }
    TileWeights weights;
    MultiplyStrip<Unit, kBits, 1, kPanelVectors>(
        layout, product.weights + column / kBlockPanelColumns * layout.panel_bytes,
        std::min<int64_t>(product.column_end - column, kTotals), weights, x, totals);
    FinishBlockStrip(product, 0, 1, column, totals, kTotals);
  }
}

template <template <int> typename UnitFor, int kBits>
void MultiplyRounded(const BlockProduct& product, const RoundedRows& x) {
  using Unit = UnitFor<kBits>;
  if (product.rows == 1) return MultiplySingleRow<Unit, kBits>(product, x);
  constexpr int kVectors = kRegisters / 16;  // Eight rows of these fill half of the registers.
  constexpr int64_t kLeastRowsOfTile = 4;    // Fewer are quicker one by one.
  const BlockLayout& layout = *product.layout;
  const int64_t spare_rows = product.rows % kBlockTileRows;
  const bool fills_up = spare_rows >= kLeastRowsOfTile && x.slots == kBlockTileRows;
  const int64_t tiled_rows = fills_up ? product.rows : product.rows - spare_rows;
  // The tiles of one strip fetch the next between them.
  const int64_t strip_bytes = 2 * layout.panel_bytes;
  const int64_t steps_per_strip = CeilDiv(tiled_rows, kBlockTileRows) * layout.steps() *
                                  (kBlockStripColumns / (kVectors * kLanes));
  const int64_t ahead_per_step = CeilDiv(strip_bytes, std::max<int64_t>(steps_per_strip, 1));

  alignas(kAlignment) float totals[kTotals];
  for (int64_t column = product.column_begin; column < product.column_end;
       column += kBlockStripColumns) {
    const int64_t columns = std::min<int64_t>(product.column_end - column, kBlockStripColumns);
    const uint8_t* strip = product.weights + column / kBlockPanelColumns * layout.panel_bytes;
    TileWeights weights{.ahead = strip + strip_bytes, .ahead_per_step = ahead_per_step};
    for (int64_t row = 0; row < tiled_rows; row += kBlockTileRows) {
      LAMINA_UNROLL for (int index = 0; index < kTotals; index += kLanes) {
        StoreAll(Reals{}, totals + index);
      }
      MultiplyStrip<Unit, kBits, kBlockTileRows, kVectors>(layout, strip, columns, weights,
                                                           FromRow(layout, x, row), totals);
      FinishBlockStrip(product, row, std::min<int64_t>(tiled_rows - row, kBlockTileRows), column,
                       totals);
    }
    for (int64_t row = tiled_rows; row < product.rows; ++row) {
      LAMINA_UNROLL for (int index = 0; index < kBlockStripColumns; index += kLanes) {
        StoreAll(Reals{}, totals + index);
      }
      MultiplyStrip<Unit, kBits, 1, kPanelVectors>(layout, strip, columns, weights,
                                                   FromRow(layout, x, row), totals);
      FinishBlockStrip(product, row, 1, column, totals);
    }
  }
}

template <template <int> typename UnitFor, int kBits>
constexpr BlockEngine EngineOf(bool (*usable)() = nullptr) {
  return {usable, kBits, UnitFor<kBits>::kMiddleCode, MultiplyRounded<UnitFor, kBits>};
}

constexpr BlockEngine kBlockEngines[] = {
#if defined(LAMINA_SIMD_AVX512)
    EngineOf<VnniBlockUnit, 4>(HasAvx512Vnni),
    EngineOf<VnniBlockUnit, 8>(HasAvx512Vnni),
    EngineOf<PairBlockUnit, 4>(),
    EngineOf<PairBlockUnit, 8>(),
#elif defined(LAMINA_SIMD_AVX2)
    EngineOf<VnniBlockUnit, 4>(HasAvxVnni),
    EngineOf<VnniBlockUnit, 8>(HasAvxVnni),
    EngineOf<PairBlockUnit, 4>(),
    EngineOf<PairBlockUnit, 8>(),
#elif defined(LAMINA_SIMD_NEON)
    EngineOf<SdotBlockUnit, 4>(HasArmDotProduct),
    EngineOf<SdotBlockUnit, 8>(HasArmDotProduct),
    EngineOf<WideningBlockUnit, 4>(),
    EngineOf<WideningBlockUnit, 8>(),
#else
    EngineOf<PortableBlockUnit, 4>(),
    EngineOf<PortableBlockUnit, 8>(),
#endif
};

}  // namespace

const RoundedBlockRoutines kRoundedBlockRoutines = {.engines = kBlockEngines, .round = RoundRows};

LAMINA_SIMD_END
