#include "kernels/cpu/movement/copy_list.h"

#include <algorithm>

#include "ops/geometry.h"

namespace lamina::cpu {
namespace {

// Writes the output from a dense input, seen with the shape `view`, in another order of axes.
void AddPermutedView(const Shape& view, const Shape& permutation, CopyList& copies) {
  const Shape shape = Permuted(view, permutation.dims());
  copies.Add(shape, 0, {Permuted(DenseStrides(view), permutation.dims())}, {DenseStrides(shape)});
}

}  // namespace

void CopyList::Add(const Shape& shape, int source, const StridedBlock& from, const StridedBlock& to,
                   int output) {
  if (shape.element_count() == 0) return;
  RowRange rows;
  if (shape.rank() == 4) rows = {to.offset / to.strides[1], to.offset / to.strides[1] + shape[1]};
  entries_.push_back({{shape, from, to, copier_}, source, output, rows});
}

void CopyList::Run(const Operation& op, const RunContext& context) const {
  for (const Entry& entry : entries_) {
    const void* from = entry.source == kFromFill     ? fill_
                       : entry.source == kFromOutput ? op.output(0).data
                                                     : op.input(entry.source).data;
    void* to = op.output(entry.output).data;
    if (!context.rows) {
      entry.copy.Run(from, to, context.pool);
      continue;
    }
    const RowRange part = {std::max(context.rows->begin, entry.rows.begin) - entry.rows.begin,
                           std::min(context.rows->end, entry.rows.end) - entry.rows.begin};
    if (part.size() > 0) entry.copy.RunPart(from, to, context.pool, part, entry.rows.size());
  }
}

void PlanTranspose(const Operation& op, CopyList& copies) {
  const Shape from = Permuted(StridesOf(op.input(0)), ReadTransposePermutation(op).value().span());
  copies.Add(op.output(0).shape, 0, {from}, {StridesOf(op.output(0))});
}

void PlanExpand(const Operation& op, CopyList& copies) {
  const TensorView& output = op.output(0);
  copies.Add(output.shape, 0, {StridesOf(op.input(0), output.shape)}, {StridesOf(output)});
}

void PlanDepthToSpace(const Operation& op, CopyList& copies) {
  const int64_t block = op.attrs->Int("blocksize");
  const Shape& input = op.input(0).shape;
  const int64_t channels = op.output(0).shape[1];
  if (op.attrs->String("mode", "DCR") == "DCR") {
    AddPermutedView({input[0], block, block, channels, input[2], input[3]}, {0, 3, 4, 1, 5, 2},
                    copies);
  } else {
    AddPermutedView({input[0], channels, block, block, input[2], input[3]}, {0, 1, 4, 2, 5, 3},
                    copies);
  }
}

void PlanSpaceToDepth(const Operation& op, CopyList& copies) {
  const int64_t block = op.attrs->Int("blocksize");
  const Shape& input = op.input(0).shape;
  AddPermutedView({input[0], input[1], input[2] / block, block, input[3] / block, block},
                  {0, 3, 5, 1, 2, 4}, copies);
}

void PlanConcat(const Operation& op, CopyList& copies) {
  const int axis = NormalizeAxis(op.attrs->Int("axis"), op.output(0).rank());
  StridedBlock place = {StridesOf(op.output(0))};
  for (int input = 0; input < op.input_count(); ++input) {
    const TensorView& part = op.input(input);
    if (part.count() == 0) continue;
    copies.Add(part.shape, input, {StridesOf(part)}, place);
    place.offset += part.shape[axis] * place.strides[axis];
  }
}

void PlanSplit(const Operation& op, CopyList& copies) {
  const int axis = NormalizeAxis(op.attrs->Int("axis", 0), op.input(0).rank());
  StridedBlock place = {StridesOf(op.input(0))};
  for (int output = 0; output < op.output_count(); ++output) {
    const TensorView& part = op.output(output);
    copies.Add(part.shape, 0, place, {StridesOf(part)}, output);
    place.offset += part.shape[axis] * place.strides[axis];
  }
}

}  // namespace lamina::cpu
