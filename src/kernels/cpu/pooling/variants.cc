#include "kernels/cpu/families.h"
#include "kernels/cpu/pooling/pool.h"
#include "kernels/estimates.h"

namespace lamina::cpu {
namespace {

PoolKind ReadPoolKind(const Operation& op) {
  if (op.def->name == fused::kMaxPool) return PoolKind::kMax;
  return op.attrs->Flag("count_include_pad") ? PoolKind::kAverageWithPadding : PoolKind::kAverage;
}

class PoolKernel final : public Kernel {
 public:
  PoolKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectPoolRoutines(options.isa)),
        window_(ReadImageWindow(op)),
        kind_(ReadPoolKind(op)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    constexpr double kMultiplyAddsPerLoad = 3;
    const double work = kMultiplyAddsPerLoad * window_.height.kernel * window_.width.kernel *
                        RoundUp(window_.output_channels, kPanelColumns);
    ForEachPixelBlock(op, window_, context, work,
                      [&](const ImageOperands& operands, Span rows, Span columns) {
                        routines_.pool(kind_, window_, operands, rows, columns);
                      });
  }

 private:
  const PoolRoutines& routines_;
  ImageWindow window_;
  PoolKind kind_;
};

constexpr Variant PoolVariant(std::string_view id, std::string_view op) {
  return {.id = id,
          .op = op,
          .applies = [](const Operation& pool) { return pool.input(0).dtype == DType::kFloat32; },
          .estimate_ns = PerProductNs<16>,
          .flops = TapsInsideImage,
          .pitched_inputs = {0},
          .pitched_output = true,
          .computes_rows = true,
          .prepare = Prepare<PoolKernel>};
}

constexpr Variant kPoolingVariants[] = {PoolVariant("pool.max", fused::kMaxPool),
                                        PoolVariant("pool.average", fused::kAveragePool)};

}  // namespace

Family<Variant> PoolingVariants() { return kFamilyOf<kPoolingVariants>; }

}  // namespace lamina::cpu
