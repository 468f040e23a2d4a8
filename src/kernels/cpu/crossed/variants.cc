#include "kernels/cpu/conv/dense.h"
#include "kernels/cpu/crossed/crossed.h"
#include "kernels/cpu/families.h"
#include "kernels/cpu/matmul/copying_product.h"
#include "kernels/cpu/narrow/operands.h"

namespace lamina::cpu {
namespace {

bool IsCrossableProduct(const Operation& op) {
  const TensorView& b = op.input(fused::kMatMulB);
  return op.constant_inputs.Has(fused::kMatMulB) && b.shape.is_static() && b.rank() == 2 &&
         b.count() > 0 && !op.attrs->Flag("transpose_a");
}

void PackCrossedProduct(const Operation& op, int input, std::span<std::byte> packed,
                        Workspace /*scratch*/) {
  const TensorView& b = op.input(input);
  MatrixSource source = {b.as<float>(), b.shape.back(), 1, op.attrs->Float("alpha", 1)};
  if (op.attrs->Flag("transpose_b")) std::swap(source.row_pitch, source.column_pitch);
  auto* panels = reinterpret_cast<float*>(packed.data());
  SelectGemmRoutines(NativeTarget()).pack(source, LayoutOfMatrix(op), panels);
  CrossWeights(LayoutOfMatrix(op), panels);
}

int64_t CrossedRoomFloats(const Operation& op) {
  return CrossedBlocks(LayoutOfMatrix(op)).RoomFloats(RowsOfProduct(op));
}

std::unique_ptr<Kernel> PrepareCrossedProduct(const Operation& op, const PrepareOptions& options) {
  Gemm form{.layout = LayoutOfMatrix(op)};
  form.a_copy.floats_per_thread = CrossedRoomFloats(op);
  return std::make_unique<CopyingProductKernel>(op, SelectCrossedRoutines(options.isa).multiply,
                                                form);
}

constexpr Variant kCrossedProduct = {
    .id = "matmul.crossed",
    .op = fused::kMatMul,
    .shortcut = Shortcut::kCrossesFactors,
    .applies = IsCrossableProduct,
    .estimate_ns =
        [](const Operation& op, Processor processor) {
          const PackedLayout layout = LayoutOfMatrix(op);
          const double weights = static_cast<double>(layout.depth) * layout.columns;
          const double rows = TypicalFlops(op) / 2 / weights;
          return CrossedProductNs(layout, rows, processor);
        },
    .workspace_bytes =
        [](const Operation& op, const KernelSetup& setup) {
          return Workspace::BytesFor<float>(CheckedMul(CrossedRoomFloats(op), setup.threads));
        },
    .flops = [](const Operation& op) { return CrossedFlops(op.def->flops(op)); },
    .packed_inputs = {fused::kMatMulB},
    .packed_bytes =
        [](const Operation& op, int) {
          return CheckedMul(CrossedLayout(LayoutOfMatrix(op)).floats, sizeof(float));
        },
    .pack = PackCrossedProduct,
    .packing_attributes = "alpha transpose_b",
    .in_place_inputs = {fused::kMatMulResidual},
    .pitched_inputs = {fused::kMatMulResidual},
    .pitched_output = true,
    .computes_rows = true,
    .prepare = PrepareCrossedProduct};

}  // namespace

Family<Variant> CrossedVariants() {
  static constexpr const Variant* kVariants[] = {&kCrossedProduct, &kCrossedConv};
  return kVariants;
}

}  // namespace lamina::cpu
