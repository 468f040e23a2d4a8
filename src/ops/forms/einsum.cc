#include "ops/forms/einsum.h"

#include <algorithm>

#include "ops/operands.h"

namespace lamina {
namespace {

// Letters are labelled by their character codes. The axes of an ellipsis take the labels just below
// kEllipsisEnd, counted from its last axis so that they broadcast as NumPy's do.
constexpr int kEllipsisEnd = 'A';

// The labels of one term of the equation. `ellipsis_axes` is what "..." stands for.
Shape ParseEinsumTerm(std::string_view term, int ellipsis_axes) {
  Shape labels;
  int dots = 0;
  for (const char letter : term) {
    const bool is_letter = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
    if (letter == '.' && dots < 3) {
      if (++dots < 3) continue;
      for (int axis = ellipsis_axes; axis > 0; --axis) labels.push_back(kEllipsisEnd - axis);
    } else if (is_letter && dots % 3 == 0) {
      labels.push_back(letter);
    } else if (letter != ' ') {
      ThrowInvalid("'{}' is not a term of an equation", term);
    }
  }
  if (dots % 3 != 0) ThrowInvalid("'{}' is not a term of an equation", term);
  return labels;
}

}  // namespace

EinsumEquation::EinsumEquation(const Operation& op) {
  const std::string_view equation = op.attrs->String("equation");
  const size_t arrow = equation.find("->");
  std::string_view terms = equation.substr(0, arrow);
  if (std::count(terms.begin(), terms.end(), ',') + 1 != op.input_count()) {
    ThrowInvalid("the equation '{}' is not one of {} inputs", equation, op.input_count());
  }
  sizes_.fill(1);
  for (int input = 0; input < op.input_count(); ++input) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    AddInput(input, term, op.input(input).shape);
  }
  kept_ = arrow == std::string_view::npos
              ? ImplicitOutput()
              : ParseEinsumTerm(equation.substr(arrow + 2), ellipsis_axes_);
  for (int label = 0; label < kEinsumLabels; ++label) {
    const int64_t times = std::count(kept_.begin(), kept_.end(), label);
    if (times > std::min(uses_[label], 1)) {
      ThrowInvalid("the output of '{}' has a repeated or unknown label", equation);
    }
    if (times == 0 && uses_[label] > 0) summed_.push_back(label);
  }
}

Shape EinsumEquation::SizesOf(const Shape& labels) const {
  Shape sizes;
  for (const int64_t label : labels) sizes.push_back(sizes_[label]);
  return sizes;
}

Shape EinsumEquation::StridesOf(const Shape& labels, int input, const Shape& shape) const {
  const Shape dense = DenseStrides(shape);
  Shape strides = FilledShape(labels.rank(), 0);
  for (int index = 0; index < labels.rank(); ++index) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (inputs_[input][axis] == labels[index] && shape[axis] != 1) strides[index] += dense[axis];
    }
  }
  return strides;
}

void EinsumEquation::AddInput(int input, std::string_view term, const Shape& shape) {
  const int ellipsis_axes = shape.rank() - ParseEinsumTerm(term, 0).rank();
  inputs_[input] = ParseEinsumTerm(term, ellipsis_axes);
  if (inputs_[input].rank() != shape.rank()) {
    ThrowInvalid("the term '{}' does not fit the shape {}", term, shape.ToString());
  }
  ellipsis_axes_ = std::max(ellipsis_axes_, ellipsis_axes);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t label = inputs_[input][axis];
    if (sizes_[label] != 1 && shape[axis] != 1) MergeDims(sizes_[label], shape[axis], "a size");
    sizes_[label] = Broadcast({sizes_[label]}, {shape[axis]})[0];
    ++uses_[label];
  }
}

Shape EinsumEquation::ImplicitOutput() const {
  Shape labels;
  for (int label = 0; label < kEinsumLabels; ++label) {
    if (uses_[label] == 1 || (uses_[label] > 1 && label < kEllipsisEnd)) labels.push_back(label);
  }
  return labels;
}

}  // namespace lamina
