#include "ops/families/quantized/integer_product.h"

#include <algorithm>

#include "base/stop_signal.h"
#include "ops/families/math/layer_rules.h"

namespace lamina {
namespace {

// The operand's batch axes and then its lines, which its parameters broadcast to.
Shape LineShape(Shape batch, int64_t lines) {
  if (batch.has_rank()) batch.push_back(lines);
  return batch;
}

// A parameter's shape without the axis that is summed over, which is `from_end` axes from the end.
Shape ParameterLines(const Shape& parameter, int from_end) {
  if (parameter.rank() < 2) return parameter;
  if (!MayBeEqual(parameter[parameter.rank() - from_end], 1)) {
    ThrowUnsupported("a scale or zero point varies along the axis that is summed over");
  }
  return LineShape(SubShape(parameter, 0, parameter.rank() - 2),
                   parameter[parameter.rank() - 3 + from_end]);
}

void CheckProductOperand(const ProductOperand& operand, const Shape& lines, int from_end) {
  if (!kByteTypes.Has(operand.values->dtype) ||
      (operand.zero_points != nullptr && operand.zero_points->dtype != operand.values->dtype) ||
      (operand.scales != nullptr && !IsFloat(operand.scales->dtype))) {
    ThrowInvalid("it needs 8-bit operands, zero points of their types, and floating-point scales");
  }
  for (const TensorView* parameter : {operand.zero_points, operand.scales}) {
    if (parameter == nullptr || !parameter->shape.is_static() || !lines.is_static()) continue;
    if (Broadcast(ParameterLines(parameter->shape, from_end), lines) != lines) {
      ThrowInvalid("a scale or zero point of shape {} does not fit an operand of shape {}",
                   parameter->shape.ToString(), operand.values->shape.ToString());
    }
  }
}

double ParameterAt(const TensorView* parameter, double fallback, const Shape& lines, int from_end,
                   int64_t line) {
  if (parameter == nullptr) return fallback;
  if (parameter->rank() == 0) return parameter->DoubleAt(0);
  return parameter->DoubleAt(
      BroadcastSource(ParameterLines(parameter->shape, from_end), lines, line));
}

}  // namespace

void RequireOneQuantizer(const Operation& op, int scale_input, DType dtype) {
  if (!op.has_input(scale_input)) ThrowInvalid("input {} is required", scale_input);
  if (!kByteTypes.Has(dtype)) ThrowUnsupportedType(dtype);
  RequireType(op, scale_input, kFloatTypes);
  RequireOneElement(op, scale_input);
  RequireType(op, scale_input + 1, {dtype});
  RequireOneElement(op, scale_input + 1);
}

IntegerProduct::IntegerProduct(const ProductOperand& a, const ProductOperand& b)
    : a_(a),
      b_(b),
      sizes_(MatrixProduct::Of(a.values->shape, b.values->shape, a.transposed, b.transposed)) {
  CheckProductOperand(a, LineShape(sizes_.a_batch, sizes_.rows), 1);
  CheckProductOperand(b, LineShape(sizes_.b_batch, sizes_.columns), 2);
}

// Leaves out B's zero points, and returns the sum of the row, which they multiply.
int64_t IntegerProduct::MultiplyRow(int64_t matrix, int64_t row, std::span<int64_t> sums) const {
  const int64_t a_matrix = BroadcastSource(sizes_.a_batch, sizes_.batch, matrix);
  const int64_t b_matrix = BroadcastSource(sizes_.b_batch, sizes_.batch, matrix);
  const auto zero_point = static_cast<int64_t>(ParameterAt(
      a_.zero_points, 0, LineShape(sizes_.a_batch, sizes_.rows), 1, a_matrix * sizes_.rows + row));
  const int64_t depth = sizes_.depth;
  const int64_t b_step = b_.transposed ? depth : 1;
  PollStop(depth * sizes_.columns);
  int64_t row_sum = 0;
  std::fill(sums.begin(), sums.end(), 0);
  DispatchAmong<uint8_t, int8_t>(b_.values->dtype, [&]<typename T>(T) {
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t place = a_.transposed ? k * sizes_.rows + row : row * depth + k;
      const int64_t factor = a_.values->IntAt(a_matrix * sizes_.rows * depth + place) - zero_point;
      const T* b = b_.values->as<T>() + b_matrix * depth * sizes_.columns +
                   (b_.transposed ? k : k * sizes_.columns);
      for (size_t column = 0; column < sums.size(); ++column)
        sums[column] += factor * b[column * b_step];
      row_sum += factor;
    }
  });
  return row_sum;
}

void IntegerProduct::Run(Workspace workspace,
                         FunctionRef<void(int64_t, int64_t, double)> write) const {
  const std::span<int64_t> sums = workspace.Take<int64_t>(sizes_.columns);
  const Shape rows = LineShape(sizes_.a_batch, sizes_.rows);
  const Shape columns = LineShape(sizes_.b_batch, sizes_.columns);
  int64_t index = 0;
  for (int64_t matrix = 0; matrix < sizes_.batch.element_count(); ++matrix) {
    const int64_t first_row = BroadcastSource(sizes_.a_batch, sizes_.batch, matrix) * sizes_.rows;
    const int64_t first_column =
        BroadcastSource(sizes_.b_batch, sizes_.batch, matrix) * sizes_.columns;
    for (int64_t row = 0; row < sizes_.rows; ++row) {
      const int64_t row_sum = MultiplyRow(matrix, row, sums);
      const double row_scale = ParameterAt(a_.scales, 1, rows, 1, first_row + row);
      for (int64_t column = 0; column < sizes_.columns; ++column) {
        const double zero_point = ParameterAt(b_.zero_points, 0, columns, 2, first_column + column);
        write(index++, sums[column] - static_cast<int64_t>(zero_point) * row_sum,
              row_scale * ParameterAt(b_.scales, 1, columns, 2, first_column + column));
      }
    }
  }
}

}  // namespace lamina
