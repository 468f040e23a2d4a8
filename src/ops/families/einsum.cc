#include <algorithm>
#include <array>

#include "ops/families/families.h"
#include "ops/families/layer_rules.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

// Letters are labelled by their character codes. The axes of an ellipsis take the labels just below
// kEllipsisEnd, counted from its last axis so that they broadcast as NumPy's do.
constexpr int kEinsumLabels = 128;
constexpr int kEllipsisEnd = 'A';
constexpr int kMaxEinsumOperands = StridedRun::kMaxOperands;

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

// Needs the rank of every input.
class EinsumEquation {
 public:
  explicit EinsumEquation(const Operation& op) {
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

  const Shape& kept() const { return kept_; }
  const Shape& summed() const { return summed_; }

  Shape SizesOf(const Shape& labels) const {
    Shape sizes;
    for (const int64_t label : labels) sizes.push_back(sizes_[label]);
    return sizes;
  }

  // How far an input moves for a step of each label. A repeated label walks a diagonal.
  Shape StridesOf(const Shape& labels, int input, const Shape& shape) const {
    const Shape dense = DenseStrides(shape);
    Shape strides = FilledShape(labels.rank(), 0);
    for (int index = 0; index < labels.rank(); ++index) {
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (inputs_[input][axis] == labels[index] && shape[axis] != 1)
          strides[index] += dense[axis];
      }
    }
    return strides;
  }

 private:
  void AddInput(int input, std::string_view term, const Shape& shape) {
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

  Shape ImplicitOutput() const {
    Shape labels;
    for (int label = 0; label < kEinsumLabels; ++label) {
      if (uses_[label] == 1 || (uses_[label] > 1 && label < kEllipsisEnd)) labels.push_back(label);
    }
    return labels;
  }

  std::array<Shape, kMaxEinsumOperands> inputs_;
  std::array<int64_t, kEinsumLabels> sizes_{};
  std::array<int, kEinsumLabels> uses_{};
  int ellipsis_axes_ = 0;
  Shape kept_;
  Shape summed_;
};

void InferEinsum(const Operation& op) {
  if (op.input_count() > kMaxEinsumOperands) {
    ThrowUnsupported("it has more than {} inputs", kMaxEinsumOperands);
  }
  RequireType(op, 0, kNumberTypes);
  SetOutput(op, 0, op.input(0).dtype, Shape::UnknownRank());
  for (int input = 0; input < op.input_count(); ++input) {
    RequireSameType(op, input);
    if (!op.input(input).shape.has_rank()) return;
  }
  const EinsumEquation equation(op);
  const Shape summed = equation.SizesOf(equation.summed());
  if (summed.is_static()) summed.element_count();  // Throws if it overflows.
  op.output(0).shape = equation.SizesOf(equation.kept());
}

// Integers are multiplied and summed as unsigned, so that overflow wraps.
template <typename T>
void SumProducts(const Operation& op) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  const EinsumEquation equation(op);
  const Shape summed = equation.SizesOf(equation.summed());
  const int operands = op.input_count();
  std::array<Shape, kMaxEinsumOperands> kept_strides;
  std::array<Shape, kMaxEinsumOperands> summed_strides;
  for (int input = 0; input < operands; ++input) {
    kept_strides[input] = equation.StridesOf(equation.kept(), input, op.input(input).shape);
    summed_strides[input] = equation.StridesOf(equation.summed(), input, op.input(input).shape);
  }
  T* output = op.output(0).as<T>();
  ForEachIndex(op.output(0).shape, [&](const Shape& index) {
    std::array<int64_t, kMaxEinsumOperands> first{};
    for (int input = 0; input < operands; ++input)
      first[input] = OffsetOf(index, kept_strides[input]);
    Sum sum = 0;
    ForEachRun(summed, std::span(summed_strides).first(operands), [&](const StridedRun& run) {
      for (int64_t step = 0; step < run.length; ++step) {
        Sum product = 1;
        for (int input = 0; input < operands; ++input) {
          product *= op.input(input).as<T>()[first[input] + run.At(input, step)];
        }
        sum += product;
      }
    });
    *output++ = static_cast<T>(sum);
  });
}

void RunEinsum(const Operation& op, Workspace /*workspace*/) {
  const DType dtype = op.input(0).dtype;
  if (IsFloat(dtype)) return DispatchFloat(dtype, [&]<typename T>(T) { SumProducts<T>(op); });
  const int64_t size = ElementSize(dtype);  // Signed results have the same bits.
  if (size == 1) SumProducts<uint8_t>(op);
  if (size == 2) SumProducts<uint16_t>(op);
  if (size == 4) SumProducts<uint32_t>(op);
  if (size == 8) SumProducts<uint64_t>(op);
}

double EinsumFlops(const Operation& op) {
  const EinsumEquation equation(op);
  return OneFlopPerOutput(op) * op.input_count() *
         equation.SizesOf(equation.summed()).element_count();
}

constexpr OpDef kEinsumOps[] = {
    {.name = "Einsum",
     .since_opset = 12,
     .inputs = {1, Arity::kAny},
     .attributes = "equation",
     .infer = InferEinsum,
     .run = RunEinsum,
     .flops = EinsumFlops},
};

}  // namespace

std::span<const OpDef> EinsumOps() { return kEinsumOps; }

}  // namespace lamina
