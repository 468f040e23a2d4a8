#include "ops/forms/matrix_product.h"

#include <algorithm>

namespace lamina {
namespace {

Shape BatchAxes(const Shape& operand) {
  return operand.has_rank() ? SubShape(operand, 0, operand.rank() - 2) : operand;
}

// The size of the axis that is summed over, then of the other one.
std::pair<int64_t, int64_t> MatrixAxes(const Shape& operand, bool sums_last_axis) {
  if (!operand.has_rank()) return {kUnknownDim, kUnknownDim};
  if (operand.rank() == 0) ThrowInvalid("a scalar cannot be an operand of a matrix product");
  if (operand.rank() == 1) return {operand[0], 1};
  const int64_t before_last = operand[operand.rank() - 2];
  if (sums_last_axis) return {operand.back(), before_last};
  return {before_last, operand.back()};
}

}  // namespace

MatrixProduct MatrixProduct::Of(const Shape& a, const Shape& b, bool transpose_a,
                                bool transpose_b) {
  const auto [a_depth, rows] = MatrixAxes(a, !transpose_a);
  const auto [b_depth, columns] = MatrixAxes(b, transpose_b);
  if (!MayBeEqual(a_depth, b_depth)) {
    ThrowInvalid("the shapes {} and {} cannot be multiplied: the inner sizes are {} and {}",
                 a.ToString(), b.ToString(), a_depth, b_depth);
  }
  MatrixProduct product{.a_batch = BatchAxes(a), .b_batch = BatchAxes(b)};
  product.batch = Broadcast(product.a_batch, product.b_batch);
  product.rows = rows;
  product.depth = std::max(a_depth, b_depth);
  product.columns = columns;
  product.output = product.batch;
  if (a.rank() > 1 && b.has_rank()) product.output.push_back(rows);
  if (b.rank() > 1 && a.has_rank()) product.output.push_back(columns);
  return product;
}

int64_t BroadcastMatrix(const Shape& own, const Shape& batch, int64_t index) {
  int64_t matrix = 0;
  int64_t stride = 1;
  for (int back = 1; back <= own.rank(); ++back) {
    const int64_t size = batch[batch.rank() - back];
    if (own[own.rank() - back] != 1) {
      matrix += index % size * stride;
      stride *= size;
    }
    index /= size;
  }
  return matrix;
}

}  // namespace lamina
