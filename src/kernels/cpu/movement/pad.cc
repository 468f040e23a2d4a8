// Pad copies the interior, then grows it one axis at a time, from the last to the first.

#include <algorithm>

#include "kernels/cpu/movement/copy_list.h"
#include "ops/geometry.h"

namespace lamina::cpu {
namespace {

constexpr int kPadValueInput = 2;

class BorderPlanner {
 public:
  BorderPlanner(const Operation& op, const StridedBlock& interior, CopyList& copies)
      : mode_(op.attrs->String("mode", "constant")),
        fill_source_(op.has_input(kPadValueInput) && op.input(kPadValueInput).count() > 0
                         ? kPadValueInput
                         : CopyList::kFromFill),
        written_(op.input(0).shape),
        corner_(interior),
        copies_(copies) {}

  void Grow(int axis, int64_t before, int64_t after) {
    const int64_t length = written_[axis];
    GrowSide(axis, /*edge=*/0, /*direction=*/-1, before);
    GrowSide(axis, /*edge=*/length - 1, /*direction=*/1, after);
    written_[axis] = before + length + after;
    corner_.offset -= before * corner_.strides[axis];
  }

 private:
  // Adds `amount` positions beyond `edge`. A border longer than the input repeats what has been
  // written so far, which doubles with each copy.
  void GrowSide(int axis, int64_t edge, int64_t direction, int64_t amount) {
    const int64_t stride = corner_.strides[axis];
    for (int64_t extent = written_[axis]; amount > 0;) {
      Shape shape = written_;
      shape[axis] = amount;
      StridedBlock from = {corner_.strides, corner_.offset + edge * stride};
      int source = CopyList::kFromOutput;
      if (mode_ == "constant") {
        source = fill_source_;
        from = {FilledShape(shape.rank(), 0)};
      } else if (mode_ == "edge" || written_[axis] == 1) {
        from.strides[axis] = 0;
      } else if (mode_ == "reflect") {
        shape[axis] = std::min(amount, extent - 1);
        from.strides[axis] = -stride;
        from.offset += (direction > 0 ? -1 : shape[axis]) * stride;
      } else {
        shape[axis] = std::min(amount, extent);
        from.offset += (direction > 0 ? 1 - extent : extent - shape[axis]) * stride;
      }
      const int64_t first = direction > 0 ? edge + 1 : edge - shape[axis];
      copies_.Add(shape, source, from, {corner_.strides, corner_.offset + first * stride});
      edge += direction * shape[axis];
      extent += shape[axis];
      amount -= shape[axis];
    }
  }

  std::string_view mode_;
  int fill_source_;
  Shape written_;        // The block of the output that is done,
  StridedBlock corner_;  // and where it lies.
  CopyList& copies_;
};

}  // namespace

bool HasFixedOutwardPads(const Operation& op) {
  for (const int input : {1, 3}) {
    if (op.has_input(input) && !op.constant_inputs.Has(input)) return false;
  }
  const std::optional<PadAmounts> pads = ReadPadAmounts(op);
  const auto crops = [](const Shape& amounts) {
    return std::any_of(amounts.begin(), amounts.end(), [](int64_t amount) { return amount < 0; });
  };
  return pads && !crops(pads->before) && !crops(pads->after);
}

void PlanPad(const Operation& op, CopyList& copies) {
  const TensorView& input = op.input(0);
  const PadAmounts pads = ReadPadAmounts(op).value();
  StridedBlock interior = {StridesOf(op.output(0))};
  for (int axis = 0; axis < input.rank(); ++axis)
    interior.offset += pads.before[axis] * interior.strides[axis];
  copies.set_fill(op.attrs->Float("value", 0));
  copies.Add(input.shape, 0, {StridesOf(input)}, interior);
  BorderPlanner borders(op, interior, copies);
  for (int axis = input.rank() - 1; axis >= 0; --axis)
    borders.Grow(axis, pads.before[axis], pads.after[axis]);
}

}  // namespace lamina::cpu
