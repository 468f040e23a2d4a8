#include "kernels/cpu/conv/winograd.h"

#include <cmath>

#include "kernels/cpu/conv/winograd_weights.h"

namespace lamina::cpu {
namespace {

constexpr int64_t kBlockTileChoices[] = {12, 25, 48, 96};
constexpr TunableParameter kBlockTiles = {"block_tiles", kBlockTileChoices};

// The sizes of one convolution's work. A thread transforms a block of patches, then multiplies and
// finishes them for a group of output channels at a time.
struct WinogradPlan {
  static constexpr int64_t kMostGroupChannels = 128;

  WinogradPlan(const ImageWindow& image_window, int tile_side, const KernelSetup& setup = {})
      : window(image_window),
        side(tile_side),
        positions((side + 2) * (side + 2)),
        layout{.depth = window.input_channels, .columns = window.output_channels},
        tile_columns(CeilDiv(window.width.output, side)),
        input_run(RoundUp(layout.depth, kPanelColumns)),
        group_channels(std::min<int64_t>(layout.padded_columns(), kMostGroupChannels)),
        output_leaves_cache(4.0 * window.height.output * window.width.output * layout.columns >
                            1 << 20) {
    // A block's patches and products should share the second-level cache with the passing weights,
    // but it takes about 24 tiles to hide the time that those need to arrive.
    constexpr int64_t kBlockFloats = 128 * 1024;
    constexpr int64_t kLeastTiles = 25;
    const int64_t fitting =
        std::clamp<int64_t>(kBlockFloats / (patch_floats() + product_floats()), kLeastTiles, 96);
    block_tiles =
        std::min(setup.Parameter(kBlockTiles).value_or(fitting), Tiles(window.height.output));
  }

  int64_t Tiles(int64_t rows) const {
    return CheckedMul(CheckedMul(window.batch, CeilDiv(rows, side)), tile_columns);
  }

  // An odd number of cache lines, so that the rows of a register tile fall in different sets.
  int64_t patch_floats() const { return CheckedMul(positions, input_run) + kPanelColumns; }
  int64_t product_floats() const { return positions * group_channels + kPanelColumns; }
  int64_t floats_per_thread() const {
    return CheckedMul(block_tiles, patch_floats() + product_floats());
  }
  int64_t weight_bytes() const { return CheckedMul(positions, layout.bytes()); }

  ImageWindow window;
  int side;
  int positions;
  PackedLayout layout;  // Of one position.
  int64_t tile_columns;
  int64_t input_run;
  int64_t group_channels;
  bool output_leaves_cache;
  int64_t block_tiles = 0;
};

// Walks the tiles that cover some output rows of every image.
class TileWalker {
 public:
  TileWalker(const WinogradPlan& plan, Span rows, int64_t tile) : plan_(plan), rows_(rows) {
    x_ = TakeDigit(tile, plan.tile_columns) * plan.side;
    y_ = rows.begin + TakeDigit(tile, CeilDiv(rows.size(), plan.side)) * plan.side;
    image_ = tile;
  }

  void Next() {
    x_ += plan_.side;
    if (x_ < plan_.window.width.output) return;
    x_ = 0;
    y_ += plan_.side;
    if (y_ < rows_.end) return;
    y_ = rows_.begin;
    ++image_;
  }

  // Inputs that only outputs outside the tile need count as padding, since they may not exist.
  WinogradPatch Patch(const ImageOperands& operands) const {
    const ImageWindow& window = plan_.window;
    const auto inside = [](const WindowAxis& axis, int64_t position, int64_t outputs) {
      const int64_t first = axis.first_input(position);
      return Span{std::clamp<int64_t>(-first, 0, outputs + 2),
                  std::clamp<int64_t>(axis.input - first, 0, outputs + 2)};
    };
    WinogradPatch patch = {
        operands.input,
        window.width.input * operands.input.pitch,
        {inside(window.height, y_, tile_rows()), inside(window.width, x_, tile_columns())},
        window.input_channels};
    if (patch.inside.rows.size() > 0 && patch.inside.columns.size() > 0) {
      const int64_t y = window.height.first_input(y_) + patch.inside.rows.begin;
      const int64_t x = window.width.first_input(x_) + patch.inside.columns.begin;
      patch.input.data =
          operands.input.at((image_ * window.height.input + y) * window.width.input + x);
    }
    return patch;
  }

  WinogradTile Tile(const ImageOperands& operands, Span channels,
                    const Activation& activation) const {
    const int64_t width = plan_.window.width.output;
    const int64_t pixel = (image_ * plan_.window.height.output + y_) * width + x_;
    return {
        .output = {operands.output.at(pixel) + channels.begin, operands.output.pitch},
        .residual = {operands.residual.at_or_null(pixel, channels.begin), operands.residual.pitch},
        .image_width = width,
        .rows = tile_rows(),
        .columns = tile_columns(),
        .channels = channels.size(),
        .bias = operands.bias != nullptr ? operands.bias + channels.begin : nullptr,
        .activation = activation,
        .prefetches = plan_.output_leaves_cache};
  }

 private:
  int64_t tile_rows() const { return std::min<int64_t>(plan_.side, rows_.end - y_); }
  int64_t tile_columns() const {
    return std::min<int64_t>(plan_.side, plan_.window.width.output - x_);
  }

  const WinogradPlan& plan_;
  Span rows_;
  int64_t image_ = 0;
  int64_t y_ = 0;
  int64_t x_ = 0;
};

class WinogradKernel final : public Kernel {
 public:
  WinogradKernel(const Operation& op, const PrepareOptions& options, int side)
      : routines_(SelectGemmRoutines(options.isa)),
        transforms_(side == 2 ? SelectWinogradRoutines(options.isa).side2
                              : SelectWinogradRoutines(options.isa).side4),
        plan_(ReadImageWindow(op), side, options),
        activation_(Activation::Read(*op.attrs)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const ImageOperands operands = ImageOperands::Of(op, plan_.window, 0);
    const Span rows = RowsToCompute(plan_.window, context);
    const int64_t tiles = plan_.Tiles(rows.size());
    const int64_t outputs = plan_.layout.columns;
    const int threads =
        UsefulThreads(static_cast<double>(tiles) * plan_.positions * plan_.layout.floats(),
                      context.pool.threads());
    // With too few tiles to go round, each thread transforms them all and takes its own weights.
    int64_t blocks = CeilDiv(tiles, plan_.block_tiles);
    const bool splits_channels = blocks < threads && SplitsColumns(4 * tiles, outputs, threads);
    const int64_t parts = splits_channels ? threads : 1;
    if (!splits_channels) blocks = std::min(tiles, RoundUp(blocks, threads));

    auto* scratch = reinterpret_cast<float*>(context.workspace.data());
    RunTasks(context.pool, threads, parts * blocks, [&](int64_t task, int worker) {
      RunBlock(operands, rows, EvenPart(tiles, blocks, task % blocks),
               EvenPart(outputs, parts, task / blocks, ColumnGrain(outputs, parts)),
               scratch + worker * plan_.floats_per_thread());
    });
  }

 private:
  void RunBlock(const ImageOperands& operands, Span rows, Span tiles, Span channels,
                float* patches) const {
    float* products = patches + plan_.block_tiles * plan_.patch_floats();
    const TileWalker first_tile(plan_, rows, tiles.begin);
    TileWalker patch = first_tile;
    for (int64_t index = 0; index < tiles.size(); ++index, patch.Next()) {
      transforms_.transform_patch(patch.Patch(operands), patches + index * plan_.patch_floats(),
                                  plan_.input_run);
    }
    const int64_t groups = CeilDiv(channels.size(), plan_.group_channels);
    for (int64_t index = 0; index < groups; ++index) {
      const Span part = EvenPart(channels.size(), groups, index, kPanelColumns);
      const Span group = {channels.begin + part.begin, channels.begin + part.end};
      MultiplyPositions(operands.weights, patches, tiles.size(), group,
                        index + 1 < groups ? group.end : channels.begin, products);
      TileWalker tile = first_tile;
      for (int64_t row = 0; row < tiles.size(); ++row, tile.Next()) {
        const auto sources = [&] {
          return WinogradSources{tile.Patch(operands), operands.weights, plan_.layout, group.begin};
        };
        transforms_.finish_tile(products + row * plan_.product_floats(), plan_.group_channels,
                                tile.Tile(operands, group, activation_), sources);
      }
    }
  }

  void MultiplyPositions(const float* weights, const float* patches, int64_t tiles, Span group,
                         int64_t next_group, float* products) const {
    const int64_t matrix_floats = plan_.layout.floats();
    const int64_t first_slice = plan_.layout.SliceRows(0);
    Gemm gemm = {.rows = tiles,
                 .a_pitch = plan_.patch_floats(),
                 .layout = plan_.layout,
                 .c_pitch = plan_.product_floats(),
                 .column_begin = group.begin,
                 .column_end = group.end};
    for (int position = 0; position < plan_.positions; ++position) {
      gemm.a = patches + position * plan_.input_run;
      gemm.b = weights + position * matrix_floats;
      gemm.c = products + position * plan_.group_channels - group.begin;
      gemm.next_b = position + 1 < plan_.positions
                        ? gemm.b + matrix_floats + group.begin * first_slice
                        : weights + next_group * first_slice;
      routines_.multiply(gemm);
    }
  }

  const GemmRoutines& routines_;
  const WinogradTransforms& transforms_;
  WinogradPlan plan_;
  Activation activation_;
};

bool SuitsWinograd(const Operation& op) {
  if (!HasPackableWeights(op) || op.attrs->Flag("planar_input")) return false;
  const ImageWindow window = ReadImageWindow(op);
  return window.groups == 1 && IsPlainThreeByThree(window) && !op.has_input(fused::kConvInputScale);
}

double WinogradNs(const WinogradPlan& plan, Target target) {
  // What one value costs to transform, and to pass through the cache, in multiply-adds.
  constexpr double kTransformCost = 11;
  const double tiles = plan.Tiles(plan.window.height.output);
  const double values = tiles * plan.positions;
  const double multiply = MultiplyAddNs(values * plan.layout.floats(), target);
  const double stream = StreamNs(plan.weight_bytes());
  const double transform = MultiplyAddNs(
      values * (plan.input_run + plan.layout.padded_columns()) * kTransformCost, target);
  constexpr double kNsPerProduct = 30;
  constexpr double kNsPerTile = 60;
  return std::hypot(multiply, stream) + transform + plan.positions * kNsPerProduct +
         tiles * kNsPerTile;
}

// The products; and for each transform, the operations that it takes per channel.
double WinogradFlops(const WinogradPlan& plan) {
  const double per_patch = plan.side == 2 ? 32 : 264;
  const double per_tile = plan.side == 2 ? 24 : 180;
  const double inputs = plan.layout.depth;
  const double outputs = plan.layout.columns;
  return plan.Tiles(plan.window.height.output) *
         (2 * plan.positions * inputs * outputs + per_patch * inputs + per_tile * outputs);
}

template <int kSide>
constexpr Variant WinogradVariant(std::string_view id) {
  return PackedConvVariant(
      {.id = id,
       .shortcut = Shortcut::kRegroupsSums,
       .applies = SuitsWinograd,
       .estimate_ns =
           [](const Operation& op, Processor processor) {
             return WinogradNs({TypicalWindow(op), kSide}, processor.target);
           },
       .workspace_bytes =
           [](const Operation& op, const KernelSetup& setup) {
             const WinogradPlan plan(ReadImageWindow(op), kSide, setup);
             return Workspace::BytesFor<float>(CheckedMul(plan.floats_per_thread(), setup.threads));
           },
       .flops =
           [](const Operation& op) {
             return WinogradFlops({ReadImageWindow(op), kSide});
           },
       .parameters = {&kBlockTiles, 1},
       .packed_bytes = [](const Operation& op,
                          int) { return WinogradPlan(TypicalWindow(op), kSide).weight_bytes(); },
       .pack =
           [](const Operation& op, int input, std::span<std::byte> packed, Workspace /*scratch*/) {
             PackWinogradWeights(kSide, op.input(input).as<float>(),
                                 WinogradPlan(TypicalWindow(op), kSide).layout,
                                 reinterpret_cast<float*>(packed.data()));
           },
       .prepare = [](const Operation& op,
                     const PrepareOptions& options) -> std::unique_ptr<Kernel> {
         return std::make_unique<WinogradKernel>(op, options, kSide);
       }});
}

}  // namespace

constinit const Variant kWinograd2Conv = WinogradVariant<2>("conv.winograd2");
constinit const Variant kWinograd4Conv = WinogradVariant<4>("conv.winograd4");

}  // namespace lamina::cpu
