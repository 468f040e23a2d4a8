#include "kernels/cpu/families.h"
#include "kernels/cpu/reduction/contraction.h"
#include "kernels/cpu/reduction/reduce.h"
#include "kernels/cpu/reduction/routines.h"
#include "kernels/cpu/shares.h"
#include "kernels/estimates.h"
#include "ops/forms/rows.h"
#include "ops/forms/softmax.h"
#include "ops/fused.h"

namespace lamina::cpu {
namespace {

// Softmax and the norms pass over their data three times.
constexpr int64_t kNormalisingPasses = 3;

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectSoftmaxRoutines(options.isa)),
        lines_(SoftmaxLines(op)),
        logarithm_(op.def->name == "LogSoftmax") {}

  void Run(const Operation& op, const RunContext& context) const override {
    const int64_t length = lines_.length;
    const int64_t inner = lines_.inner;
    const RowRange outer = ItemsOfRows(op, context.rows, lines_.outer);
    const float* in = op.input(0).as<float>() + outer.begin * length * inner;
    float* out = op.output(0).as<float>() + outer.begin * length * inner;
    const auto run_lines = [&](int64_t begin, int64_t end, int) {
      if (inner == 1) {
        return routines_.along_rows(in + begin * length, out + begin * length, end - begin, length,
                                    logarithm_);
      }
      while (begin < end) {
        const int64_t first = lines_.Offset(begin / inner, 0, begin % inner);
        const int64_t count = std::min(end - begin, inner - begin % inner);
        routines_.along_columns(in + first, out + first, inner, length, count, logarithm_);
        begin += count;
      }
    };
    ForEachShare(context.pool, outer.size() * inner, MinShareItems(length) / kNormalisingPasses + 1,
                 inner == 1 ? 1 : kAlignment / sizeof(float), run_lines);
  }

 private:
  const SoftmaxRoutines& routines_;
  AxisSplit lines_;
  bool logarithm_;
};

// lamina.LayerNorm; and InstanceNormalization and GroupNormalization, whose rows are whole planes.
class NormKernel final : public Kernel {
 public:
  NormKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectNormRoutines(options.isa)) {
    const Shape& shape = op.input(0).shape;
    if (op.def->name == fused::kLayerNorm) {
      row_count_ = DimProduct(shape, 0, shape.rank() - 1);
    } else {
      const int64_t groups = op.attrs->Int("num_groups", shape[1]);
      row_count_ = CheckedMul(shape[0], groups);
      rows_.channels = op.input(fused::kNormScale).count();
      rows_.planes = rows_.channels / std::max<int64_t>(groups, 1);
    }
    rows_.length = shape.element_count() / std::max<int64_t>(row_count_, 1);
    rows_.epsilon = op.attrs->Float("epsilon", 1e-5F);
    rows_.centred = !op.attrs->Flag("rms");
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const auto floats = [&](int input) {
      return op.has_input(input) ? op.input(input).as<float>() : nullptr;
    };
    NormRows rows = rows_;
    rows.x = floats(fused::kNormX);
    rows.scale = floats(fused::kNormScale);
    rows.bias = floats(fused::kNormBias);
    rows.residual = floats(fused::kNormResidual);
    rows.out = op.output(0).as<float>();
    const RowRange lines = ItemsOfRows(op, context.rows, row_count_);
    ForEachShare(context.pool, lines.size(), MinShareItems(rows.length) / kNormalisingPasses + 1, 1,
                 [&](int64_t begin, int64_t end, int) {
                   routines_.normalise(rows, lines.begin + begin, lines.begin + end);
                 });
  }

 private:
  const NormRoutines& routines_;
  NormRows rows_;
  int64_t row_count_;
};

class ResponseNormKernel final : public Kernel {
 public:
  ResponseNormKernel(const Operation& op, const PrepareOptions& options)
      : routines_(SelectNormRoutines(options.isa)),
        window_(op.attrs->Int("size")),
        norm_{.length = DimProduct(op.input(0).shape, 2, op.input(0).rank()),
              .bias = op.attrs->Float("bias", 1),
              .scale = op.attrs->Float("alpha", 1e-4F) / static_cast<float>(window_),
              .power = op.attrs->Float("beta", 0.75F)} {}

  // Whether every base is positive.
  static bool Applies(const Operation& op) {
    return op.attrs->Float("bias", 1) > 0 && op.attrs->Float("alpha", 0) >= 0 &&
           op.attrs->Float("beta", 1) > 0;
  }

  void Run(const Operation& op, const RunContext& context) const override {
    const int64_t channels = op.input(0).shape[1];
    const auto run_planes = [&](int64_t begin, int64_t end, int) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const int64_t before = std::min((window_ - 1) / 2, plane % channels);
        const int64_t after = std::min(window_ / 2, channels - 1 - plane % channels);
        const float* x = op.input(0).as<float>() + plane * norm_.length;
        routines_.normalise_response(norm_, x, x - before * norm_.length, before + 1 + after,
                                     op.output(0).as<float>() + plane * norm_.length);
      }
    };
    ForEachShare(context.pool, op.input(0).shape[0] * channels, MinShareItems(norm_.length), 1,
                 run_planes);
  }

 private:
  const NormRoutines& routines_;
  int64_t window_;
  ResponseNorm norm_;
};

bool TakesFloat32(const Operation& op) { return op.input(0).dtype == DType::kFloat32; }

bool TakesFloat32Planes(const Operation& op) { return TakesFloat32(op) && op.input(0).rank() >= 2; }

constexpr Variant ReduceVariant(std::string_view id, std::string_view op) {
  return {.id = id,
          .op = op,
          .applies = ReducesNeighbouringAxes,
          .estimate_ns = PerInputNs<8>,
          .workspace_bytes = ReduceWorkspaceBytes,
          .computes_rows = true,
          .prepare = PrepareReduce};
}

constexpr Variant SoftmaxVariant(std::string_view id, std::string_view op) {
  return {.id = id,
          .op = op,
          .applies = TakesFloat32,
          .estimate_ns = PerInputNs<24>,
          .in_place_inputs = {0},
          .computes_rows = true,
          .prepare = Prepare<SoftmaxKernel>};
}

constexpr Variant kReductionVariants[] = {
    ReduceVariant("reduce.sum", "ReduceSum"),
    ReduceVariant("reduce.mean", "ReduceMean"),
    ReduceVariant("reduce.l2", "ReduceL2"),
    ReduceVariant("reduce.max", "ReduceMax"),
    ReduceVariant("reduce.min", "ReduceMin"),
    ReduceVariant("reduce.squares", "ReduceSumSquare"),
    {.id = "reduce.argmax",
     .op = "ArgMax",
     .applies =
         [](const Operation& op) {
           return TakesFloat32(op) && !op.attrs->Flag("select_last_index");
         },
     .estimate_ns = PerInputNs<16>,
     .prepare = PrepareArgMax},
};

constexpr Variant kContractionVariants[] = {
    {.id = "einsum.matmul",
     .op = "Einsum",
     .applies = IsContraction,
     .estimate_ns = PerProductNs<2>,
     .workspace_bytes = ContractionWorkspaceBytes,
     .prepare = PrepareContraction},
};

constexpr Variant kSoftmaxVariants[] = {
    SoftmaxVariant("softmax.vector", "Softmax"),
    SoftmaxVariant("softmax.log", "LogSoftmax"),
};

constexpr Variant kNormVariants[] = {
    {.id = "norm.layer",
     .op = fused::kLayerNorm,
     .applies = TakesFloat32,
     .estimate_ns = PerInputNs<24>,
     .in_place_inputs = {fused::kNormX, fused::kNormResidual},
     .computes_rows = true,
     .prepare = Prepare<NormKernel>},
    {.id = "norm.instance",
     .op = "InstanceNormalization",
     .applies = TakesFloat32Planes,
     .estimate_ns = PerInputNs<24>,
     .in_place_inputs = {0},
     .prepare = Prepare<NormKernel>},
    {.id = "norm.group",
     .op = "GroupNormalization",
     .applies = TakesFloat32Planes,
     .estimate_ns = PerInputNs<24>,
     .in_place_inputs = {0},
     .prepare = Prepare<NormKernel>},
    {.id = "norm.response",
     .op = "LRN",
     .applies =
         [](const Operation& op) {
           return TakesFloat32Planes(op) && ResponseNormKernel::Applies(op);
         },
     .estimate_ns = PerInputNs<64>,
     .prepare = Prepare<ResponseNormKernel>},
};

}  // namespace

Family<Variant> ReductionVariants() { return kFamilyOf<kReductionVariants>; }
Family<Variant> ContractionVariants() { return kFamilyOf<kContractionVariants>; }
Family<Variant> SoftmaxVariants() { return kFamilyOf<kSoftmaxVariants>; }
Family<Variant> NormVariants() { return kFamilyOf<kNormVariants>; }

}  // namespace lamina::cpu
