#include "kernels/cpu/quantized/winograd.h"

#include <array>

#include "kernels/cpu/conv/image_operands.h"
#include "kernels/cpu/quantized/dense_layout.h"
#include "kernels/cpu/quantized/variants.h"

namespace lamina::cpu {
namespace {

// Every block transforms all the weights again, which takes as long as multiplying 1.5 tiles.
constexpr int64_t kByteWinogradBlockTiles = 30;
constexpr double kTilesPerWeightTransform = 1.5;

struct ByteWinogradPlan {
  using Scratch = ByteWinogradScratch;

  int64_t TileRows(int64_t rows) const { return CeilDiv(rows, 2); }
  int64_t tile_columns() const { return CeilDiv(window.width.output, 2); }
  int64_t Tiles(int64_t rows) const {
    return CheckedMul(CheckedMul(window.batch, TileRows(rows)), tile_columns());
  }
  int64_t tiles() const { return Tiles(window.height.output); }
  double MultiplyAdds(double tiles) const {
    return tiles * Scratch::kPositions * window.input_channels * window.output_channels;
  }

  Scratch scratch() const { return {.tiles = std::min(tiles(), kByteWinogradBlockTiles)}; }
  int64_t patch_words() const {
    return CeilDiv(window.input_channels, Scratch::kSliceInputs) * Scratch::kPositions *
           scratch().patch_pitch();
  }
  int64_t weight_words() const { return Scratch::kPositions * Scratch::kWeightPitch; }
  int64_t products() const { return Scratch::kPositions * scratch().product_pitch(); }
  int64_t worker_bytes() const {
    return Workspace::BytesFor<int16_t>(patch_words()) +
           Workspace::BytesFor<int16_t>(weight_words()) + Workspace::BytesFor<int32_t>(products());
  }

  ImageWindow window;
};

class ByteWinogradKernel final : public Kernel {
 public:
  ByteWinogradKernel(const Operation& op, const PrepareOptions& options)
      : routines_(*ChooseDotEngine(options.isa).winograd),
        plan_{ReadImageWindow(op)},
        panel_bytes_(DenseWeightLayout::Of(op).panel_bytes()),
        result_(QuantizedResult::Read(*op.attrs)),
        threads_(options.threads) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const ImageWindow& window = plan_.window;
    const TensorView& x = op.input(fused::kQuantX);
    const LayerFinish finish = LayerFinish::Of(op, result_);
    const RowRange rows = context.rows.value_or(RowRange{0, window.height.output});
    const int64_t tiles = plan_.Tiles(rows.size());
    const int threads = UsefulThreads(plan_.MultiplyAdds(tiles), threads_);
    // With too few tiles to go round, each thread transforms them all and takes its own weights.
    int64_t blocks = CeilDiv(tiles, kByteWinogradBlockTiles);
    const int64_t parts = blocks < threads ? threads : 1;
    if (parts == 1) blocks = RoundUp(blocks, threads);

    RunTasks(context.pool, threads, parts * blocks, [&](int64_t task, int worker) {
      const Span block = EvenPart(tiles, blocks, task % blocks);
      const Span channels =
          EvenPart(window.output_channels, parts, task / blocks, kDotPanelColumns);
      if (channels.size() == 0) return;
      std::array<ByteWinogradTile, kByteWinogradBlockTiles> listed;
      for (int64_t index = 0; index < block.size(); ++index) {
        listed[index] = FindTile(rows, block.begin + index);
      }
      routines_.run({.window = &window,
                     .finish = &finish,
                     .input = x.as<uint8_t>(),
                     .input_pitch = x.last_axis_pitch(),
                     .panels = op.input(fused::kQuantWeights).as<int8_t>(),
                     .panel_bytes = panel_bytes_,
                     .tiles = std::span(listed).first(block.size()),
                     .channels = channels,
                     .scratch = TakeScratch(context, worker)});
    });
  }

 private:
  ByteWinogradTile FindTile(RowRange rows, int64_t index) const {
    const int64_t x = 2 * TakeDigit(index, plan_.tile_columns());
    const int64_t y = rows.begin + 2 * TakeDigit(index, plan_.TileRows(rows.size()));
    return {.image = index,
            .y = y,
            .x = x,
            .rows = y + 1 < rows.end ? 2 : 1,
            .columns = x + 1 < plan_.window.width.output ? 2 : 1};
  }

  ByteWinogradScratch TakeScratch(const RunContext& context, int worker) const {
    Workspace workspace(context.workspace.subspan(worker * plan_.worker_bytes()));
    ByteWinogradScratch scratch = plan_.scratch();
    scratch.patches = workspace.Take<int16_t>(plan_.patch_words()).data();
    scratch.weights = workspace.Take<int16_t>(plan_.weight_words()).data();
    scratch.products = workspace.Take<int32_t>(plan_.products()).data();
    return scratch;
  }

  const ByteWinogradRoutines& routines_;
  ByteWinogradPlan plan_;
  int64_t panel_bytes_;
  QuantizedResult result_;
  int threads_;
};

bool SuitsByteWinograd(const Operation& op) {
  if (!HasConstantByteWeights(op) || op.attrs->Flag("planar_input")) return false;
  const ImageWindow window = ReadImageWindow(op);
  return IsPlainThreeByThree(window) && HasModestWindow(window) && window.groups == 1 &&
         window.input_channels % kByteWinogradInputGrain == 0 &&
         window.input_channels <= kByteWinogradMostInputs;
}

double ByteWinogradNs(const Operation& op, Processor processor) {
  // Only AVX2's code has the transforms. With any other, it runs as int8.conv does.
  const bool is_x86 = processor.target == Target::kX86V3 || processor.target == Target::kX86V4;
  if (!is_x86 || processor.has_byte_dot_products()) return 2 * QuantizedDenseConvNs(op, processor);
  constexpr double kTransformCost = 6;  // Of one value, in multiply-adds.
  const ByteWinogradPlan plan{TypicalWindow(op)};
  const ImageWindow& window = plan.window;
  const double tiles = plan.tiles();
  const double blocks = CeilDiv(plan.tiles(), kByteWinogradBlockTiles);
  const double outputs = RoundUp(window.output_channels, kDotPanelColumns);
  const double products = (tiles + blocks * kTilesPerWeightTransform) * window.input_channels;
  const double transforms = tiles * (window.input_channels + outputs) * kTransformCost;
  return ByteMultiplyAddNs(ByteWinogradScratch::kPositions * (products * outputs + transforms),
                           processor);
}

}  // namespace

Variant QuantizedWinogradVariant() {
  Variant variant = QuantizedDenseConvVariant();
  variant.id = "int8.winograd";
  variant.applies = SuitsByteWinograd;
  variant.estimate_ns = ByteWinogradNs;
  variant.workspace_bytes = [](const Operation& op, const KernelSetup& setup) {
    return std::max(CheckedMul(ByteWinogradPlan{ReadImageWindow(op)}.worker_bytes(), setup.threads),
                    QuantizedDenseConvVariant().workspace_bytes(op, setup));
  };
  variant.flops = [](const Operation& op) {
    const ByteWinogradPlan plan{ReadImageWindow(op)};
    return 2 * plan.MultiplyAdds(plan.tiles());
  };
  variant.prepare = [](const Operation& op, const PrepareOptions& options) {
    return ChooseDotEngine(options.isa).winograd != nullptr
               ? Prepare<ByteWinogradKernel>(op, options)
               : QuantizedDenseConvVariant().prepare(op, options);
  };
  return variant;
}

}  // namespace lamina::cpu
