#include "kernels/cpu/families.h"
#include "kernels/cpu/matmul/partition.h"
#include "kernels/cpu/narrow/operands.h"
#include "kernels/cpu/narrow/routines.h"
#include "kernels/cpu/narrow/widener.h"
#include "kernels/cpu/shares.h"

namespace lamina::cpu {
namespace {

using fused::kNarrowCodes;

int64_t PackedCodeBytes(const Operation& op, int input) {
  return CheckedMul(LayoutOfMatrix(op).floats(), ElementSize(op.input(input).dtype));
}

void PackProductCodes(const Operation& op, int /*input*/, std::span<std::byte> packed,
                      Workspace /*scratch*/) {
  const PackedLayout layout = LayoutOfMatrix(op);
  const bool transposed = op.attrs->Flag("transpose_b");
  const int64_t row_pitch = transposed ? 1 : layout.columns;
  PackCodes(
      CodesOf(op), layout, [row_pitch](int64_t row) { return row * row_pitch; },
      transposed ? layout.depth : 1, packed.data());
}

int64_t NarrowProductWorkspace(const Operation& op, const KernelSetup& setup) {
  if (RowsOfProduct(op) <= kFewRows) return 0;
  return Workspace::BytesFor<float>(LayoutOfMatrix(op).widened_floats() * setup.threads);
}

template <bool kIsPacked>
class NarrowProductKernel final : public Kernel {
 public:
  NarrowProductKernel(const Operation& op, const PrepareOptions& options)
      : multiply_(SelectNarrowGemmRoutines(options.isa).multiply),
        product_{.rows = RowsOfProduct(op),
                 .a_pitch = LayoutOfMatrix(op).depth,
                 .layout = LayoutOfMatrix(op),
                 .c_pitch = op.output(0).last_axis_pitch(),
                 .activation = Activation::Read(*op.attrs)} {
    if (kIsPacked) return;
    product_.narrow_b.order =
        op.attrs->Flag("transpose_b") ? NarrowMatrix::Order::kColumns : NarrowMatrix::Order::kRows;
  }

  void Run(const Operation& op, const RunContext& context) const override {
    Gemm gemm = product_;
    gemm.a = op.input(fused::kMatMulA).as<float>();
    gemm.c = op.output(0).as<float>();
    gemm.narrow_b.codes = CodesOf(op);
    if (gemm.rows > kFewRows) gemm.widened = reinterpret_cast<float*>(context.workspace.data());
    if (op.has_input(fused::kMatMulBias)) gemm.bias = op.input(fused::kMatMulBias).as<float>();
    if (op.has_input(fused::kMatMulResidual)) {
      gemm.residual = op.input(fused::kMatMulResidual).as<float>();
      gemm.residual_pitch = op.input(fused::kMatMulResidual).last_axis_pitch();
    }
    MultiplyInParallel(multiply_, gemm, context.pool);
  }

 private:
  Multiplier multiply_;
  Gemm product_;
};

double PackedNarrowProductNs(const Operation& op, Processor processor) {
  const TensorView& codes = op.input(kNarrowCodes);
  return std::max(
      PerProductNs<1>(op, processor) + WidenNs(TypicalElements(codes), processor.target),
      StreamNs(static_cast<double>(codes.size_bytes())));
}

double PlainNarrowProductNs(const Operation& op, Processor processor) {
  return PackedNarrowProductNs(op, processor) +
         WidenNs(TypicalElements(op.input(kNarrowCodes)), processor.target);
}

Shape ShapeOfCoefficients(const Operation& op) {
  for (const int input : {fused::kWidenScales, fused::kWidenZeroPoints}) {
    if (op.has_input(input)) return op.input(input).shape;
  }
  return {};
}

class WidenKernel final : public Kernel {
 public:
  WidenKernel(const Operation& op, const PrepareOptions& options)
      : widener_(op.output(0).shape, ShapeOfCoefficients(op), options.isa) {}

  void Run(const Operation& op, const RunContext& context) const override {
    const Codes codes = CodesOf(op, fused::kWidenCodes, fused::kWidenScales);
    float* weights = op.output(0).as<float>();
    ForEachShare(context.pool, op.output(0).count(), kMinShareElements, kAlignment,
                 [&](int64_t begin, int64_t end, int) {
                   widener_.Widen(codes, begin, end, weights + begin);
                 });
  }

 private:
  Widener widener_;
};

constexpr Variant kNarrowVariants[] = {
    {.id = "matmul.narrow",
     .op = fused::kNarrowMatMul,
     .applies = [](const Operation& op) { return op.constant_inputs.Has(kNarrowCodes); },
     .estimate_ns = PackedNarrowProductNs,
     .workspace_bytes = NarrowProductWorkspace,
     .packed_inputs = {kNarrowCodes},
     .packed_bytes = PackedCodeBytes,
     .pack = PackProductCodes,
     .packing_attributes = "transpose_b",
     .in_place_inputs = {fused::kMatMulResidual},
     .pitched_inputs = {fused::kMatMulResidual},
     .pitched_output = true,
     .prepare = Prepare<NarrowProductKernel<true>>},
    {.id = "matmul.narrow_unpacked",
     .op = fused::kNarrowMatMul,
     .applies = [](const Operation&) { return true; },
     .estimate_ns = PlainNarrowProductNs,
     .workspace_bytes = NarrowProductWorkspace,
     .in_place_inputs = {fused::kMatMulResidual},
     .pitched_inputs = {fused::kMatMulResidual},
     .pitched_output = true,
     .prepare = Prepare<NarrowProductKernel<false>>},
    {.id = "copy.widen",
     .op = fused::kWiden,
     .compute_dtype = DType::kFloat32,
     .applies = [](const Operation&) { return true; },
     .estimate_ns = CopyNs,
     .prepare = Prepare<WidenKernel>},
};

}  // namespace

Family<Variant> NarrowVariants() { return kFamilyOf<kNarrowVariants>; }

}  // namespace lamina::cpu
