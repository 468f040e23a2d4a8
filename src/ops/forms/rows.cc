#include "ops/forms/rows.h"

namespace lamina {

bool IsOneImage(const Shape& shape) { return shape.rank() == 4 && shape[0] == 1; }

int RowAxis(const Shape& shape) {
  if (IsOneImage(shape)) return 1;
  int axis = 0;
  while (axis + 1 < shape.rank() && shape[axis] == 1) ++axis;
  return axis;
}

int64_t RowCount(const Shape& shape) { return shape.rank() > 0 ? shape[RowAxis(shape)] : 1; }

int64_t RowElements(const Shape& shape) {
  return DimProduct(shape, std::min(RowAxis(shape) + 1, shape.rank()), shape.rank());
}

RowLines RowLines::Of(const TensorView& tensor) {
  const Shape& shape = tensor.shape;
  // Rows along the last axis are single elements of its only line.
  if (RowAxis(shape) + 1 >= shape.rank()) return {.length = 1, .pitch = 1};
  return {DimProduct(shape, RowAxis(shape) + 1, shape.rank() - 1), shape.back(),
          tensor.last_axis_pitch()};
}

bool HasRows(const Operation& op) {
  if (op.def->input_rows == nullptr || op.output_count() != 1) return false;
  const Shape& shape = op.output(0).shape;
  if (shape.rank() == 0 || shape.element_count() == 0) return false;
  if (op.def->row_pace != nullptr) return IsOneImage(shape);
  for (int input = 0; input < op.input_count(); ++input) {
    if (op.has_input(input) && op.def->input_rows(op, input, {0, 1})) return true;
  }
  return false;
}

RowRange ItemsOfRows(const Operation& op, const std::optional<RowRange>& rows, int64_t count) {
  if (!rows) return {0, count};
  const int64_t per_row = count / RowCount(op.output(0).shape);
  return {rows->begin * per_row, rows->end * per_row};
}

std::optional<RowRange> BroadcastRows(const Operation& op, int input, RowRange rows) {
  const Shape& shape = op.input(input).shape;
  const Shape& output = op.output(0).shape;
  const bool aligned = shape.rank() - RowAxis(shape) == output.rank() - RowAxis(output);
  return aligned && RowCount(shape) == RowCount(output) ? std::optional(rows) : std::nullopt;
}

std::optional<RowRange> LeadingRows(const Operation& op, int input, RowRange rows,
                                    int first_mixed_axis) {
  const int axis = RowAxis(op.input(input).shape);
  return axis < first_mixed_axis && axis == RowAxis(op.output(0).shape) ? std::optional(rows)
                                                                        : std::nullopt;
}

RowPace RowForRow(const Operation& /*op*/) { return {}; }

}  // namespace lamina
