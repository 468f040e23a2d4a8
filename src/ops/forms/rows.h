#pragma once

// The rows that strips are made of. An image's lie along axis 1 of [1, H, W, C], and any other
// tensor's along its first axis of more than one element. Shapes must be static.

#include "ops/op.h"

namespace lamina {

bool IsOneImage(const Shape& shape);
int RowAxis(const Shape& shape);
int64_t RowCount(const Shape& shape);
int64_t RowElements(const Shape& shape);

// A tensor's rows as runs of consecutive elements, which a pitch may keep apart.
struct RowLines {
  int64_t per_row = 1;
  int64_t length = 0;  // These two are in elements.
  int64_t pitch = 0;

  static RowLines Of(const TensorView& tensor);
};

// Whether the operator can compute any range of its output's rows. One that has a row_pace works on
// images alone; any other, wherever it does not need all of every input.
bool HasRows(const Operation& op);

// The run's share of `count` items that lie evenly over the rows of output 0: all without `rows`.
RowRange ItemsOfRows(const Operation& op, const std::optional<RowRange>& rows, int64_t count);

// Parts of OpDef::input_rows. The first is for an input that is broadcast to the output; the second
// for one whose axes before `first_mixed_axis` are the output's too, and are independent.
std::optional<RowRange> BroadcastRows(const Operation& op, int input, RowRange rows);
std::optional<RowRange> LeadingRows(const Operation& op, int input, RowRange rows,
                                    int first_mixed_axis);

// OpDef::row_pace for an operator on images whose input keeps pace with its output.
RowPace RowForRow(const Operation& op);

}  // namespace lamina
