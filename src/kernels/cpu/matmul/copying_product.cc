#include "kernels/cpu/matmul/copying_product.h"

#include "kernels/cpu/narrow/operands.h"
#include "ops/forms/rows.h"

namespace lamina::cpu {

CopyingProductKernel::CopyingProductKernel(const Operation& op, Multiplier multiply,
                                           const Gemm& form)
    : multiply_(multiply), product_(form) {
  product_.rows = RowsOfProduct(op);
  product_.a_pitch = product_.a_copy.numbers = LayoutOfMatrix(op).depth;
  product_.c_pitch = op.output(0).last_axis_pitch();
  product_.activation = Activation::Read(*op.attrs);
}

void CopyingProductKernel::Run(const Operation& op, const RunContext& context) const {
  const RowRange rows = ItemsOfRows(op, context.rows, product_.rows);
  Gemm gemm = product_;
  gemm.rows = rows.end - rows.begin;
  gemm.a = op.input(fused::kMatMulA).as<float>() + rows.begin * gemm.a_pitch;
  gemm.b = op.input(fused::kMatMulB).as<float>();
  gemm.c = op.output(0).as<float>() + rows.begin * gemm.c_pitch;
  gemm.a_copy.room = reinterpret_cast<float*>(context.workspace.data());
  if (op.has_input(fused::kMatMulBias)) gemm.bias = op.input(fused::kMatMulBias).as<float>();
  if (op.has_input(fused::kMatMulResidual)) {
    const TensorView& residual = op.input(fused::kMatMulResidual);
    gemm.residual_pitch = residual.last_axis_pitch();
    gemm.residual = residual.as<float>() + rows.begin * gemm.residual_pitch;
  }
  MultiplyInParallel(multiply_, gemm, context.pool);
}

}  // namespace lamina::cpu
