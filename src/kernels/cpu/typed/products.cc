// Products of float64 and integer matrices, and distances between rows, which have the same loops.

#include "kernels/cpu/typed/products.h"

#include <cstring>

#include "kernels/cpu/movement/strided_copy.h"
#include "kernels/cpu/shares.h"
#include "kernels/cpu/typed/kernels.h"
#include "kernels/cpu/typed/loops.h"
#include "ops/forms/matrix_product.h"
#include "ops/iteration.h"

namespace lamina::cpu {
namespace {

bool MeasuresDistances(const Operation& op) { return op.def->name != "MatMul"; }

PanelFunction* PanelFunctionFor(const Operation& op, Target isa) {
  return SelectTypedProductRoutines(isa).find(op.input(0).dtype, MeasuresDistances(op));
}

MatrixProduct TypedProductSizes(const Operation& op) {
  return MatrixProduct::Of(op.input(0).shape, op.input(1).shape, false, MeasuresDistances(op));
}

class TypedProductKernel final : public Kernel {
 public:
  TypedProductKernel(const Operation& op, const PrepareOptions& options)
      : multiply_(PanelFunctionFor(op, options.isa)),
        copier_(op.input(0).dtype, options.isa),
        sizes_(TypedProductSizes(op)),
        a_strides_(BroadcastStrides(sizes_.a_batch, sizes_.batch)),
        b_strides_(BroadcastStrides(sizes_.b_batch, sizes_.batch)),
        b_matrix_(MeasuresDistances(op) ? MatrixStrides{1, sizes_.depth}
                                        : MatrixStrides{sizes_.columns, 1}),
        panel_columns_(kTypedPanelBytes / copier_.element_size()),
        panels_(CeilDiv(sizes_.columns, panel_columns_)) {
    if (op.attrs->String("metric", "") == "euclidean") {
      root_ = FindTypedLoop(TypedStep::kSqrt, op.input(0).dtype, options.isa);
    }
  }

  void Run(const Operation& op, const RunContext& context) const override {
    ForEachShare(
        context.pool, sizes_.batch.element_count() * panels_,
        MinShareItems(sizes_.rows * sizes_.depth), 1, [&](int64_t begin, int64_t end, int worker) {
          std::byte* panel = context.workspace.data() + worker * sizes_.depth * kTypedPanelBytes;
          for (int64_t task = begin; task < end; ++task) {
            RunPanel(op, task / panels_, task % panels_ * panel_columns_, panel);
          }
        });
    if (root_ != nullptr)
      Combine(root_, op.output(0).data, nullptr, op.output(0).data, op.output(0).count());
  }

 private:
  int64_t MatrixIndex(int64_t matrix, const Shape& strides) const {
    int64_t index = 0;
    for (int axis = sizes_.batch.rank() - 1; axis >= 0; matrix /= sizes_.batch[axis--]) {
      index += matrix % sizes_.batch[axis] * strides[axis];
    }
    return index;
  }

  void RunPanel(const Operation& op, int64_t matrix, int64_t first_column, std::byte* panel) const {
    const auto [rows, depth] = std::pair(sizes_.rows, sizes_.depth);
    const int64_t columns = std::min(panel_columns_, sizes_.columns - first_column);
    const int64_t b_first =
        MatrixIndex(matrix, b_strides_) * depth * sizes_.columns + first_column * b_matrix_.column;
    if (depth > 0) {
      if (columns < panel_columns_) std::memset(panel, 0, depth * kTypedPanelBytes);
      copier_.Copy(ElementAt(op.input(1), b_first), b_matrix_, panel, {panel_columns_, 1}, depth,
                   columns);
    }
    multiply_({.a = ElementAt(op.input(0), MatrixIndex(matrix, a_strides_) * rows * depth),
               .panel = panel,
               .out = ElementAt(op.output(0), matrix * rows * sizes_.columns + first_column),
               .out_pitch = sizes_.columns,
               .rows = rows,
               .depth = depth,
               .columns = columns});
  }

  PanelFunction* multiply_;
  TypedLoop* root_ = nullptr;
  MatrixCopier copier_;
  MatrixProduct sizes_;
  Shape a_strides_;
  Shape b_strides_;
  MatrixStrides b_matrix_;
  int64_t panel_columns_;
  int64_t panels_;
};

}  // namespace

bool HasTypedProduct(const Operation& op) {
  return PanelFunctionFor(op, Target::kGeneric) != nullptr;
}

int64_t TypedProductWorkspaceBytes(const Operation& op, const KernelSetup& setup) {
  return CheckedMul(TypedProductSizes(op).depth, kTypedPanelBytes * setup.threads);
}

std::unique_ptr<Kernel> PrepareTypedProduct(const Operation& op, const PrepareOptions& options) {
  return Prepare<TypedProductKernel>(op, options);
}

}  // namespace lamina::cpu
