#include <algorithm>
#include <cmath>

#include "base/stop_signal.h"
#include "ops/activation.h"
#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/forms/matrix_product.h"
#include "ops/forms/rows.h"
#include "ops/fused.h"

namespace lamina {
namespace {

bool TransposesA(const Operation& op) {
  return op.attrs->Flag("transA") || op.attrs->Flag("transpose_a");
}

bool TransposesB(const Operation& op) {
  return op.attrs->Flag("transB") || op.attrs->Flag("transpose_b");
}

MatrixProduct ReadProduct(const Operation& op) {
  return MatrixProduct::Of(op.input(0).shape, op.input(1).shape, TransposesA(op), TransposesB(op));
}

DType ProductType(const Operation& op) {
  const DType dtype = op.input(0).dtype;
  if (!IsFloat(dtype) && ElementSize(dtype) < 4) ThrowUnsupportedType(dtype);
  RequireType(op, 1, {dtype});
  RequireType(op, 2, {dtype});
  return dtype;
}

void InferMatMul(const Operation& op) { SetOutput(op, 0, ProductType(op), ReadProduct(op).output); }

void InferGemm(const Operation& op) {
  const DType dtype = ProductType(op);
  if (!IsFloat(dtype) && (op.attrs->Float("alpha", 1) != 1 || op.attrs->Float("beta", 1) != 1)) {
    ThrowUnsupported("on integers, alpha and beta must be 1");
  }
  const MatrixProduct product = MatrixProduct::Of(ShapeOfRank(op, 0, 2), ShapeOfRank(op, 1, 2),
                                                  TransposesA(op), TransposesB(op));
  RequireBroadcastsTo(op, 2, product.output);
  SetOutput(op, 0, dtype, product.output);
}

void InferFusedMatMul(const Operation& op) {
  RequireFloat32s(op);
  if (op.input(0).rank() == 1 || op.input(1).rank() == 1) {
    ThrowInvalid("both operands need at least two axes");
  }
  const MatrixProduct product = ReadProduct(op);
  RequireShape(op, fused::kMatMulBias, {product.columns});
  RequireShape(op, fused::kMatMulResidual, product.output);
  Activation::Read(*op.attrs);
  op.attrs->Float("alpha", 1);
  SetOutput(op, 0, DType::kFloat32, product.output);
}

// Integers are summed as unsigned, so that overflow wraps.
template <typename T>
using ProductSum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

// One row of a product, reading B in the order in which it is stored.
template <typename T>
void MultiplyRow(const T* a, int64_t a_step, const T* b, bool transposed_b, int64_t depth,
                 std::span<ProductSum<T>> sums) {
  using Sum = ProductSum<T>;
  const int64_t columns = std::ssize(sums);
  PollStop(depth * columns);
  if (transposed_b) {
    for (int64_t column = 0; column < columns; ++column) {
      Sum sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += Sum(a[k * a_step]) * Sum(b[column * depth + k]);
      sums[column] = sum;
    }
    return;
  }
  std::fill(sums.begin(), sums.end(), Sum{0});
  for (int64_t k = 0; k < depth; ++k) {
    const Sum factor = a[k * a_step];
    const T* b_row = b + k * columns;
    for (int64_t column = 0; column < columns; ++column)
      sums[column] += factor * Sum(b_row[column]);
  }
}

// Gemm's C and the fused bias are both input 2, and both broadcast to the output.
template <typename T>
void FinishRow(const Operation& op, std::span<const ProductSum<T>> sums, int64_t first) {
  using Sum = ProductSum<T>;
  const TensorView& y = op.output(0);
  const auto alpha = static_cast<Sum>(op.attrs->Float("alpha", 1));
  const auto beta = static_cast<Sum>(op.attrs->Float("beta", 1));
  const Activation activation = Activation::Read(*op.attrs);
  for (int64_t index = first; index < first + std::ssize(sums); ++index) {
    Sum value = alpha * sums[index - first];
    if (op.has_input(2) && beta != 0) {
      value += beta * Sum(op.input(2).as<T>()[BroadcastSource(op.input(2).shape, y.shape, index)]);
    }
    if constexpr (std::is_floating_point_v<T>) {
      if (op.has_input(fused::kMatMulResidual)) {
        value += op.input(fused::kMatMulResidual).as<T>()[index];
      }
      value = activation.Apply(value);
    }
    y.as<T>()[index] = static_cast<T>(value);
  }
}

template <typename T>
void MultiplyMatrices(const Operation& op, Workspace workspace) {
  const MatrixProduct product = ReadProduct(op);
  const std::span<ProductSum<T>> sums = workspace.Take<ProductSum<T>>(product.columns);
  const bool transposed_a = TransposesA(op) && product.depth > 0;
  for (int64_t matrix = 0; matrix < product.batch.element_count(); ++matrix) {
    const T* a = op.input(0).as<T>() + BroadcastSource(product.a_batch, product.batch, matrix) *
                                           product.rows * product.depth;
    const T* b = op.input(1).as<T>() + BroadcastSource(product.b_batch, product.batch, matrix) *
                                           product.depth * product.columns;
    for (int64_t row = 0; row < product.rows; ++row) {
      MultiplyRow<T>(a + row * (transposed_a ? 1 : product.depth), transposed_a ? product.rows : 1,
                     b, TransposesB(op), product.depth, sums);
      FinishRow<T>(op, sums, (matrix * product.rows + row) * product.columns);
    }
  }
}

void RunProduct(const Operation& op, Workspace workspace) {
  const DType dtype = op.input(0).dtype;
  if (IsFloat(dtype)) {
    DispatchFloat(dtype, [&]<typename T>(T) { MultiplyMatrices<T>(op, workspace); });
  } else if (ElementSize(dtype) == 4) {
    MultiplyMatrices<uint32_t>(op, workspace);  // Signed results have the same bits.
  } else {
    MultiplyMatrices<uint64_t>(op, workspace);
  }
}

int64_t ProductWorkspace(const Operation& op) {
  return Workspace::BytesFor<double>(ReadProduct(op).columns);
}

double ProductFlops(const Operation& op) { return ReadProduct(op).flops(); }

void InferDet(const Operation& op) {
  const Shape& x = op.input(0).shape;
  SetOutput(op, 0, RequireFloats(op), Shape::UnknownRank());
  if (!x.has_rank()) return;
  if (x.rank() < 2 || !MayBeEqual(x.back(), x[x.rank() - 2])) {
    ThrowInvalid("the shape {} is not one of square matrices", x.ToString());
  }
  op.output(0).shape = SubShape(x, 0, x.rank() - 2);
}

// Gaussian elimination with partial pivoting.
double Determinant(std::span<double> matrix, int64_t size) {
  const auto row_at = [&](int64_t row) { return matrix.data() + row * size; };
  double determinant = 1;
  for (int64_t step = 0; step < size; ++step) {
    int64_t pivot = step;
    for (int64_t row = step + 1; row < size; ++row) {
      if (std::abs(row_at(row)[step]) > std::abs(row_at(pivot)[step])) pivot = row;
    }
    if (row_at(pivot)[step] == 0) return 0;
    if (pivot != step) {
      std::swap_ranges(row_at(step), row_at(step + 1), row_at(pivot));
      determinant = -determinant;
    }
    determinant *= row_at(step)[step];
    for (int64_t row = step + 1; row < size; ++row) {
      const double factor = row_at(row)[step] / row_at(step)[step];
      for (int64_t k = step; k < size; ++k) row_at(row)[k] -= factor * row_at(step)[k];
    }
  }
  return determinant;
}

void RunDet(const Operation& op, Workspace workspace) {
  const TensorView& y = op.output(0);
  const int64_t size = op.input(0).shape.back();
  const std::span<double> matrix = workspace.Take<double>(size * size);
  for (int64_t index = 0; index < y.count(); ++index) {
    for (int64_t k = 0; k < size * size; ++k) {
      matrix[k] = op.input(0).DoubleAt(index * size * size + k);
    }
    StoreFromDouble(y.dtype, y.data, index, Determinant(matrix, size));
  }
}

int64_t DetWorkspace(const Operation& op) {
  const int64_t size = op.input(0).shape.back();
  return Workspace::BytesFor<double>(CheckedMul(size, size));
}

double DetFlops(const Operation& op) {
  return 2.0 / 3 * op.input(0).count() * op.input(0).shape.back();
}

// Rows of A are independent where they all meet one matrix.
std::optional<RowRange> ProductInputRows(const Operation& op, int input, RowRange rows) {
  const bool has_rows = input == fused::kMatMulA || input == fused::kMatMulResidual;
  if (!has_rows || op.input(fused::kMatMulB).rank() != 2 || op.attrs->Flag("transpose_a"))
    return std::nullopt;
  return LeadingRows(op, input, rows, op.output(0).rank() - 1);
}

constexpr OpDef kMatrixOps[] = {
    {.name = "MatMul",
     .inputs = {2, 2},
     .infer = InferMatMul,
     .run = RunProduct,
     .workspace_bytes = ProductWorkspace,
     .flops = ProductFlops},
    {.name = "Gemm",
     .inputs = {2, 3},
     .attributes = "alpha beta transA transB",
     .infer = InferGemm,
     .run = RunProduct,
     .workspace_bytes = ProductWorkspace,
     .flops = ProductFlops},
    {.name = fused::kMatMul,
     .inputs = {2, 4},
     .attributes = "alpha transpose_a transpose_b activation activation_alpha activation_beta",
     .infer = InferFusedMatMul,
     .run = MultiplyMatrices<float>,
     .workspace_bytes = ProductWorkspace,
     .flops = ProductFlops,
     .input_rows = ProductInputRows},
    {.name = "Det",
     .since_opset = 11,
     .infer = InferDet,
     .run = RunDet,
     .workspace_bytes = DetWorkspace,
     .flops = DetFlops},
};

}  // namespace

Family<OpDef> MatrixOps() { return kFamilyOf<kMatrixOps>; }

}  // namespace lamina
