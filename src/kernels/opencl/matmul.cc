#include "kernels/estimates.h"
#include "kernels/opencl/families.h"
#include "kernels/opencl/launch.h"
#include "ops/fused.h"

namespace lamina::opencl {
namespace {

constexpr int64_t kRowsPerItem = 4;  // BLOCK in common.cl.

Shape BatchOf(const TensorView& matrix) { return SubShape(matrix.shape, 0, matrix.rank() - 2); }

// Weights are [columns, depth], like a convolution's. Any other B is [depth, columns], and either
// one matrix or one for each of A's.
bool MatMulApplies(const Operation& op) {
  if (!OperandsFitTextures(op) || op.attrs->Flag("transpose_a")) return false;
  const TensorView& b = op.input(fused::kMatMulB);
  if (op.constant_inputs.Has(fused::kMatMulB))
    return b.rank() == 2 && op.attrs->Flag("transpose_b");
  return !op.attrs->Flag("transpose_b") &&
         (b.rank() == 2 || ProvablyEqual(BatchOf(b), BatchOf(op.input(fused::kMatMulA))));
}

std::unique_ptr<Kernel> PrepareMatMul(const Operation& op, const PrepareOptions& /*options*/) {
  const TensorView& a = op.input(fused::kMatMulA);
  const TensorView& b = op.input(fused::kMatMulB);
  const int64_t products = BatchOf(b).element_count();
  const int64_t rows = a.count() / a.shape.back() / products;
  return MakeLaunchKernel({{
      .source = std::string(kMatMulSource),
      .entry = "matmul",
      .inputs = {fused::kMatMulA, fused::kMatMulB, fused::kMatMulBias, fused::kMatMulResidual},
      .ints = {Int4(products, rows, op.constant_inputs.Has(fused::kMatMulB) ? 1 : 0,
                    a.shape.back()),
               Int4(op.has_input(fused::kMatMulBias) ? 1 : 0,
                    op.has_input(fused::kMatMulResidual) ? 1 : 0)},
      .floats = {ActivationArgument(Activation::Read(*op.attrs)), {{op.attrs->Float("alpha", 1)}}},
      .width = PixelGrid::Of(op.output(0).shape).texels(),
      .height = products * CeilDiv(rows, kRowsPerItem),
  }});
}

constexpr Variant kGpuMatMulVariants[] = {
    {.id = "opencl.matmul",
     .op = fused::kMatMul,
     .device = DeviceKind::kOpenCl,
     .applies = MatMulApplies,
     .estimate_ns = GpuNs,
     .prepare = PrepareMatMul},
};

}  // namespace

Family<Variant> MatMulVariants() { return kFamilyOf<kGpuMatMulVariants>; }

}  // namespace lamina::opencl
