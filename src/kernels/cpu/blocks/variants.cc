#include <algorithm>
#include <type_traits>

#include "kernels/cpu/blocks/routines.h"
#include "kernels/cpu/families.h"
#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/quantized/dot.h"
#include "kernels/cpu/shares.h"
#include "ops/forms/rows.h"

namespace lamina::cpu {
namespace {

BlockLayout BlockLayoutOf(const Operation& op) { return BlockLayout::Of(BlockMatrix::Of(op)); }

constexpr InputSet kPackedForProduct = {fused::kBlockCodes, fused::kBlockScales,
                                        fused::kBlockZeroPoints};
constexpr InputSet kPackedForGather = {1, 2, 3};

bool HasConstantBlocks(const Operation& op, InputSet packed) {
  for (int input = 0; input < op.input_count(); ++input) {
    if (packed.Has(input) && op.has_input(input) && !op.constant_inputs.Has(input)) return false;
  }
  return op.input(fused::kBlockCodes).count() > 0;
}

// The codes take in the scales and zero points.
int64_t PackedBlockBytes(const Operation& op, int input) {
  return input == fused::kBlockCodes ? BlockLayoutOf(op).bytes() : 0;
}

void PackBlockInput(const Operation& op, int input, std::span<std::byte> packed,
                    Workspace /*scratch*/) {
  if (input != fused::kBlockCodes) return;
  const BlockMatrix matrix = BlockMatrix::Of(op);
  PackBlocks(matrix, 0, matrix.rows, reinterpret_cast<uint8_t*>(packed.data()));
}

bool RoundsInput(const Operation& op) { return op.attrs->Flag("rounds_input"); }

double BlockProductNs(const BlockLayout& layout, double rows, bool rounds, Processor processor) {
  const double weights = static_cast<double>(layout.depth) * static_cast<double>(layout.columns);
  // Unpacking a weight is as much work as multiplying it by a few more rows.
  const double arithmetic = rounds ? ByteMultiplyAddNs((rows + 1) * weights, processor)
                                   : MultiplyAddNs((rows + 2) * weights, processor.target);
  return std::max(arithmetic, StreamNs(static_cast<double>(layout.bytes())));
}

template <bool kIsPacked>
double EstimateBlockProduct(const Operation& op, Processor processor) {
  const BlockLayout layout = BlockLayoutOf(op);
  const double rows = TypicalElements(op.output(0)) / static_cast<double>(layout.columns);
  // Packing moves four bytes at a time.
  const double packing = kIsPacked ? 0 : 16 * StreamNs(static_cast<double>(layout.bytes()));
  return BlockProductNs(layout, rows, RoundsInput(op), processor) + packing;
}

// Cuts a product into a part for each thread, which has its own share of the workspace.
class BlockProductPlan {
 public:
  BlockProductPlan(const Operation& op, const KernelSetup& setup, bool is_packed)
      : layout_(BlockLayoutOf(op)),
        piece_panels_(is_packed ? 0 : std::min(layout_.panels(), kPackedPiecePanels)),
        rounds_(RoundsInput(op)),
        rows_(op.output(0).count() / layout_.columns),
        workers_(setup.threads) {
    constexpr double kLeastNsPerThread = 2500;
    const double ns = BlockProductNs(layout_, static_cast<double>(rows_), rounds_,
                                     Processor::Usual(setup.target));
    threads_ = static_cast<int>(std::clamp<double>(ns / kLeastNsPerThread, 1, workers_));
  }

  const BlockLayout& layout() const { return layout_; }

  // The rows that are multiplied together, whose inputs stay in the second-level cache.
  int64_t chunk_rows() const {
    constexpr int64_t kChunkBytes = 384 << 10;
    const int64_t row_bytes = rounds_ ? rounded_row_bytes() : layout_.depth;
    const int64_t tiles = std::max<int64_t>(kChunkBytes / kBlockTileRows / row_bytes, 2);
    return std::min(tiles * kBlockTileRows,
                    rows_ < kBlockTileRows / 2 ? rows_ : RoundUp(rows_, kBlockTileRows));
  }
  int64_t scratch_floats() const {
    const int64_t padded_row = CheckedMul(layout_.steps(), kStepCodes);
    return rounds_ ? padded_row : std::max(padded_row, WidenedBlockFloats(layout_));
  }
  int64_t rounded_codes() const {
    return rounds_ ? CheckedMul(chunk_rows() * kStepCodes, layout_.steps()) : 0;
  }
  int64_t rounded_blocks() const { return rounds_ ? CheckedMul(chunk_rows(), layout_.blocks) : 0; }
  int64_t workspace_bytes() const {
    return CheckedMul(worker_bytes(), threads_ > 1 ? workers_ : 1);
  }

  // Calls multiply(part, workspace) for parts that cover the rows to compute.
  template <typename Multiply>
  void Run(const Operation& op, const Activation& activation, const RunContext& context,
           const Multiply& multiply) const {
    const RowRange rows = ItemsOfRows(op, context.rows, rows_);
    const BlockProduct whole = ProductOf(op, activation).Rows(rows.begin, rows.size());
    const bool splits_columns = whole.rows < kBlockTileRows * threads_ ||
                                SplitsColumns(whole.rows, layout_.columns, threads_);
    const int64_t bytes = worker_bytes();
    RunTasks(context.pool, threads_, threads_, [&](int64_t task, int worker) {
      BlockProduct part = whole;
      if (splits_columns) {
        const Span columns = EvenPart(layout_.columns, threads_, task, kBlockStripColumns);
        part.column_begin = columns.begin;
        part.column_end = columns.end;
      } else {
        const Span span = EvenPart(whole.rows, threads_, task, kBlockTileRows);
        part = whole.Rows(span.begin, span.size());
      }
      if (part.rows == 0 || part.column_begin == part.column_end) return;
      Workspace workspace(context.workspace.subspan(worker * bytes, bytes));
      if (piece_panels_ == 0) return multiply(part, workspace);
      uint8_t* panels = workspace.Take<uint8_t>(piece_bytes()).data();
      const int64_t step = piece_panels_ * kBlockPanelColumns;
      for (int64_t begin = part.column_begin; begin < part.column_end; begin += step) {
        const int64_t end = std::min(begin + step, part.column_end);
        PackBlocks(BlockMatrix::Of(op), begin, end, panels);
        multiply(part.Columns(begin, end, panels), workspace);
      }
    });
  }

 private:
  // Weights that are not packed yet are packed into workspace, this many panels at a time.
  static constexpr int64_t kPackedPiecePanels = 8;

  int64_t piece_bytes() const { return CheckedMul(piece_panels_, layout_.panel_bytes); }
  int64_t rounded_row_bytes() const {
    return layout_.steps() * kStepCodes + layout_.blocks * int64_t{sizeof(RoundedBlock)};
  }
  int64_t worker_bytes() const {
    return Workspace::BytesFor<uint8_t>(piece_bytes()) +
           Workspace::BytesFor<float>(scratch_floats()) +
           Workspace::BytesFor<int8_t>(rounded_codes()) +
           Workspace::BytesFor<RoundedBlock>(rounded_blocks());
  }

  BlockProduct ProductOf(const Operation& op, const Activation& activation) const {
    const auto floats = [&](int input) {
      return op.has_input(input) ? op.input(input).as<float>() : nullptr;
    };
    const auto pitch = [&](int input) {
      return op.has_input(input) ? op.input(input).last_axis_pitch() : 0;
    };
    return {.layout = &layout_,
            .weights = op.input(fused::kBlockCodes).as<uint8_t>(),
            .column_end = layout_.columns,
            .x = floats(fused::kBlockX),
            .y = op.output(0).as<float>(),
            .y_pitch = op.output(0).last_axis_pitch(),
            .bias = floats(fused::kBlockBias),
            .residual = floats(fused::kBlockResidual),
            .residual_pitch = pitch(fused::kBlockResidual),
            .gate = floats(fused::kBlockGate),
            .gate_pitch = pitch(fused::kBlockGate),
            .activation = activation};
  }

  BlockLayout layout_;
  int64_t piece_panels_;
  bool rounds_;
  int64_t rows_;
  int workers_;
  int threads_ = 1;
};

class RoundedBlockKernel final : public Kernel {
 public:
  RoundedBlockKernel(const Operation& op, const PrepareOptions& options, bool is_packed)
      : routines_(SelectRoundedBlockRoutines(options.isa)),
        float_routines_(SelectFloatBlockRoutines(options.isa)),
        plan_(op, options, is_packed),
        engine_(*std::find_if(routines_.engines.begin(), routines_.engines.end(),
                              [this](const BlockEngine& engine) {
                                return engine.bits == plan_.layout().bits &&
                                       MayUseEngine(engine.usable);
                              })),
        activation_(Activation::Read(*op.attrs)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    plan_.Run(op, activation_, context, [this](const BlockProduct& part, Workspace workspace) {
      MultiplyPart(part, workspace);
    });
  }

 private:
  void MultiplyPart(const BlockProduct& part, Workspace workspace) const {
    const int64_t chunk_rows = plan_.chunk_rows();
    float* scratch = workspace.Take<float>(plan_.scratch_floats()).data();
    const RoundedRows rounded{std::min<int64_t>(chunk_rows, kBlockTileRows),
                              workspace.Take<int8_t>(plan_.rounded_codes()).data(),
                              workspace.Take<RoundedBlock>(plan_.rounded_blocks()).data()};
    for (int64_t row = 0; row < part.rows;) {
      BlockProduct chunk = part.Rows(row, std::min(chunk_rows, part.rows - row));
      chunk.rows = routines_.round(chunk, engine_.middle_code, rounded);
      if (chunk.rows > 0) {
        engine_.multiply(chunk, rounded);
      } else {
        chunk.rows = 1;
        float_routines_.multiply_row(chunk, scratch);
      }
      row += chunk.rows;
    }
  }

  const RoundedBlockRoutines& routines_;
  const FloatBlockRoutines& float_routines_;
  BlockProductPlan plan_;
  const BlockEngine& engine_;
  Activation activation_;
};

class FloatBlockKernel final : public Kernel {
 public:
  FloatBlockKernel(const Operation& op, const PrepareOptions& options, bool is_packed)
      : routines_(SelectFloatBlockRoutines(options.isa)),
        plan_(op, options, is_packed),
        activation_(Activation::Read(*op.attrs)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    plan_.Run(op, activation_, context, [this](const BlockProduct& part, Workspace workspace) {
      float* scratch = workspace.Take<float>(plan_.scratch_floats()).data();
      const int64_t at_once = plan_.chunk_rows();
      for (int64_t row = 0; row < part.rows; row += at_once) {
        const BlockProduct chunk = part.Rows(row, std::min(at_once, part.rows - row));
        (chunk.rows == 1 ? routines_.multiply_row : routines_.multiply)(chunk, scratch);
      }
    });
  }

 private:
  const FloatBlockRoutines& routines_;
  BlockProductPlan plan_;
  Activation activation_;
};

class BlockGatherKernel final : public Kernel {
 public:
  BlockGatherKernel(const Operation& op, const PrepareOptions& /*options*/)
      : layout_(BlockLayoutOf(op)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const TensorView& indices = op.input(0);
    const auto row_at = [&](int64_t at) { return TableRow(indices.IntAt(at), layout_.columns); };
    for (int64_t at = 0; at < indices.count(); ++at) row_at(at);  // Only this thread may throw.
    ForEachShare(context.pool, indices.count(), MinShareItems(layout_.depth), 1,
                 [&](int64_t begin, int64_t end, int) {
                   for (int64_t at = begin; at < end; ++at) {
                     WidenPackedColumn(layout_, op.input(fused::kBlockCodes).as<uint8_t>(),
                                       row_at(at), op.output(0).as<float>() + at * layout_.depth);
                   }
                 });
  }

 private:
  BlockLayout layout_;
};

// The products and the gather have one packing, so a tied table is stored once.
constexpr std::string_view kBlockPackingAttributes = "bits block_size depth";

template <bool kRounds, bool kIsPacked>
constexpr Variant BlockProductVariant(std::string_view id) {
  using KernelType = std::conditional_t<kRounds, RoundedBlockKernel, FloatBlockKernel>;
  Variant variant = {
      .id = id,
      .op = fused::kBlockMatMul,
      .compute_dtype = kRounds ? DType::kInt8 : DType::kFloat32,
      .applies =
          [](const Operation& op) {
            return RoundsInput(op) == kRounds && HasConstantBlocks(op, kPackedForProduct);
          },
      .estimate_ns = EstimateBlockProduct<kIsPacked>,
      .workspace_bytes =
          [](const Operation& op, const KernelSetup& setup) {
            return BlockProductPlan(op, setup, kIsPacked).workspace_bytes();
          },
      .in_place_inputs = {fused::kBlockResidual},
      .pitched_inputs = {fused::kBlockResidual, fused::kBlockGate},
      .pitched_output = true,
      .computes_rows = true,
      .prepare = [](const Operation& op, const PrepareOptions& options) -> std::unique_ptr<Kernel> {
        return std::make_unique<KernelType>(op, options, kIsPacked);
      }};
  if (kRounds) variant.in_place_inputs.Add(fused::kBlockGate);
  if (kIsPacked) {
    variant.packed_inputs = kPackedForProduct;
    variant.packed_bytes = PackedBlockBytes;
    variant.pack = PackBlockInput;
    variant.packing_attributes = std::optional(kBlockPackingAttributes);
  }
  return variant;
}

constexpr Variant kBlockVariants[] = {
    BlockProductVariant<true, true>("blocks.int8"),
    BlockProductVariant<false, true>("blocks.float"),
    BlockProductVariant<true, false>("blocks.int8_unpacked"),
    BlockProductVariant<false, false>("blocks.float_unpacked"),
    {.id = "blocks.gather",
     .op = fused::kBlockGather,
     .compute_dtype = DType::kFloat32,
     .applies = [](const Operation& op) { return HasConstantBlocks(op, kPackedForGather); },
     .estimate_ns = [](const Operation& op, Processor) { return TypicalElements(op.output(0)); },
     .packed_inputs = kPackedForGather,
     .packed_bytes = PackedBlockBytes,
     .pack = PackBlockInput,
     .packing_attributes = kBlockPackingAttributes,
     .prepare = Prepare<BlockGatherKernel>},
    // Rows that lie as they came need no more than the reference kernel.
    {.id = "blocks.gather_unpacked",
     .op = fused::kBlockGather,
     .compute_dtype = DType::kFloat32,
     .applies = [](const Operation&) { return true; },
     .estimate_ns = [](const Operation& op,
                       Processor) { return 2 * TypicalElements(op.output(0)); },
     .prepare =
         [](const Operation& op, const PrepareOptions& options) {
           return ReferenceVariant().prepare(op, options);
         }},
};

}  // namespace

Family<Variant> BlockVariants() { return kFamilyOf<kBlockVariants>; }

}  // namespace lamina::cpu
