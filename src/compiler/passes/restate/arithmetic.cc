// Reductions, and operators that are a few elementwise steps.

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "compiler/passes/restate/restatements.h"
#include "compiler/rewrite.h"
#include "ops/geometry.h"

namespace lamina {
namespace {

// The reduced axes, in groups of neighbours. Kept axes of size 1 do not part a group.
std::vector<IntVector> ReducedGroups(Expansion& steps) {
  if (steps.input(1) != nullptr && !steps.input(1)->is_constant()) return {};
  const std::optional<AxisMask> reduced = ReadReducedAxes(steps.operation());
  const Shape& shape = steps.input(0)->shape;
  std::vector<IntVector> groups;
  bool is_parted = true;
  for (int axis = 0; reduced && axis < shape.rank(); ++axis) {
    if (!(*reduced)[axis]) {
      is_parted |= shape[axis] != 1;
      continue;
    }
    if (std::exchange(is_parted, false)) groups.emplace_back();
    groups.back().push_back(axis);
  }
  return groups;
}

IntVector AllOf(const std::vector<IntVector>& groups) {
  IntVector axes;
  for (const IntVector& group : groups) axes.insert(axes.end(), group.begin(), group.end());
  return axes;
}

bool ConcludeReduction(Expansion& steps, Value* kept, const IntVector& axes) {
  const bool keeps_dims = steps.attrs().Flag("keepdims", true);
  return Conclude(steps, keeps_dims ? kept : steps.Add("Squeeze", {kept, steps.Ints(axes)}));
}

// The last group goes first, since it lies closest in memory.
bool ReduceGroupByGroup(Expansion& steps) {
  const std::vector<IntVector> groups = ReducedGroups(steps);
  const std::string_view op = steps.operation().def->name;
  // A mean or a root of integers would be truncated at each step.
  const bool rounds = op == "ReduceMean" || op == "ReduceL2";
  if (groups.size() < 2 || (rounds && !TakesFloat32(steps))) return false;
  const bool squares = op == "ReduceL2" || op == "ReduceSumSquare";
  Value* total = steps.Main(
      steps.Add(squares ? "ReduceSumSquare" : op, {steps.input(0), steps.Ints(groups.back())}));
  for (auto group = groups.rbegin() + 1; group != groups.rend(); ++group) {
    total = steps.Add(squares ? "ReduceSum" : op, {total, steps.Ints(*group)});
  }
  if (op == "ReduceL2") total = steps.Add("Sqrt", {total});
  return ConcludeReduction(steps, total, AllOf(groups));
}

bool ReduceThroughASum(Expansion& steps) {
  const IntVector axes = AllOf(ReducedGroups(steps));
  if (axes.empty() || !TakesFloat32(steps)) return false;
  const auto sum = [&](Value* terms) {
    return steps.Main(steps.Add("ReduceSum", {terms, steps.Ints(axes)}));
  };
  const std::string_view op = steps.operation().def->name;
  Value* x = steps.input(0);
  if (op == "ReduceL1") return ConcludeReduction(steps, sum(steps.Add("Abs", {x})), axes);
  if (op == "ReduceLogSum") return ConcludeReduction(steps, steps.Add("Log", {sum(x)}), axes);
  // A finite shift keeps an infinity from being taken from itself.
  Value* shift =
      steps.Add("Clip", {steps.Add("ReduceMax", {x, steps.Ints(axes)}),
                         steps.Scalar(x->dtype, -FLT_MAX), steps.Scalar(x->dtype, FLT_MAX)});
  Value* total = sum(steps.Add("Exp", {steps.Add("Sub", {x, shift})}));
  return ConcludeReduction(steps, steps.Plus(steps.Add("Log", {total}), shift), axes);
}

bool FindExtremeAsLargestFloat(Expansion& steps) {
  Value* x = steps.input(0);
  const bool is_least = steps.operation().def->name == "ArgMin";
  const bool fits_a_float = IsInteger(x->dtype) && ElementSize(x->dtype) <= 2;
  if (steps.attrs().Flag("select_last_index") ||
      !(fits_a_float || (is_least && TakesFloat32(steps)))) {
    return false;
  }
  x = steps.Cast(x, DType::kFloat32);
  return Conclude(steps,
                  steps.Add("ArgMax", {is_least ? steps.Add("Neg", {x}) : x}, steps.attrs()));
}

bool MarkTheLargest(Expansion& steps) {
  Value* x = steps.input(0);
  const bool flattens = steps.operation().opset < 13;
  const int rank = x->shape.rank();
  const int axis = NormalizeAxis(steps.attrs().Int("axis", flattens ? 1 : -1), rank);
  if (!TakesFloat32(steps) || !IsKnown(x->shape[axis]) || (flattens && axis + 1 < rank))
    return false;
  IntVector along(rank, 1);
  along[axis] = x->shape[axis];
  Value* positions = steps.CountUpTo(steps.Scalar(DType::kInt32, static_cast<double>(along[axis])));
  Value* largest = steps.Main(steps.Add("ArgMax", {x}, {{"axis", int64_t{axis}}}));
  Value* marks = steps.Add("Equal", {steps.Add("Reshape", {positions, steps.Ints(along)}),
                                     steps.Cast(largest, DType::kInt32)});
  return Conclude(steps, steps.Cast(marks, x->dtype));
}

bool TakeLossOfLogSoftmax(Expansion& steps) {
  if (!TakesFloat32(steps)) return false;
  Value* logs = steps.Main(steps.Add("LogSoftmax", {steps.input(0)}, {{"axis", int64_t{1}}}));
  if (steps.Wants(1)) steps.SetOutput(1, logs);
  return Conclude(steps, steps.Add("NegativeLogLikelihoodLoss",
                                   {logs, steps.input(1), steps.input(2)}, steps.attrs()));
}

std::vector<Value*> AllInputs(Expansion& steps) {
  std::vector<Value*> inputs;
  while (Value* input = steps.input(static_cast<int>(inputs.size()))) inputs.push_back(input);
  return inputs;
}

bool DivideTheSum(Expansion& steps) {
  if (!TakesFloat32(steps)) return false;
  const std::vector<Value*> terms = AllInputs(steps);
  Value* count = steps.Scalar(DType::kFloat32, static_cast<double>(terms.size()));
  return Conclude(steps, steps.Add("Div", {steps.Add("Sum", terms), count}));
}

bool SquareIntegers(Expansion& steps) {
  Value* x = steps.input(0);
  const Value* exponent = steps.input(1);
  if (!IsInteger(x->dtype) || !IsInteger(exponent->dtype) || ScalarOf(exponent) != 2 ||
      exponent->shape.rank() > x->shape.rank()) {
    return false;
  }
  return Conclude(steps, steps.Add("Mul", {x, x}));
}

bool JoinFeatures(Expansion& steps) {
  std::vector<Value*> parts = AllInputs(steps);
  const std::span<const int64_t> widths = steps.attrs().Ints("inputdimensions");
  for (size_t index = 0; index < parts.size(); ++index) {
    if (parts[index]->shape.rank() != 2 || parts[index]->shape[1] != widths[index]) return false;
  }
  for (Value*& part : parts) part = steps.Cast(part, DType::kFloat32);
  return Conclude(steps, steps.Add("Concat", parts, {{"axis", int64_t{1}}}));
}

bool SelectImputedValues(Expansion& steps) {
  Value* x = steps.input(0);
  if (!TakesFloat32(steps) || x->shape.rank() == 0) return false;
  const std::span<const float> values = steps.attrs().Floats("imputed_value_floats");
  const float missing = steps.attrs().Float("replaced_value_float", 0);
  Value* is_missing = std::isnan(missing)
                          ? steps.Add("IsNaN", {x})
                          : steps.Add("Equal", {x, steps.Scalar(x->dtype, missing)});
  Value* imputed =
      steps.Constant("imputed", Tensor::Copy(x->dtype, {std::ssize(values)}, values.data()));
  return Conclude(steps, steps.Add("Where", {is_missing, imputed, x}));
}

constexpr Restatement kRestatedArithmetic[] = {
    {"ArgMax", FindExtremeAsLargestFloat},
    {"ArgMin", FindExtremeAsLargestFloat},
    {"Hardmax", MarkTheLargest},
    {"Mean", DivideTheSum},
    {"Pow", SquareIntegers},
    {"ReduceL1", ReduceThroughASum},
    {"ReduceL2", ReduceGroupByGroup},
    {"ReduceLogSum", ReduceThroughASum},
    {"ReduceLogSumExp", ReduceThroughASum},
    {"ReduceMax", ReduceGroupByGroup},
    {"ReduceMean", ReduceGroupByGroup},
    {"ReduceMin", ReduceGroupByGroup},
    {"ReduceProd", ReduceGroupByGroup},
    {"ReduceSum", ReduceGroupByGroup},
    {"ReduceSumSquare", ReduceGroupByGroup},
    {"SoftmaxCrossEntropyLoss", TakeLossOfLogSoftmax},
    {"ai.onnx.ml.FeatureVectorizer", JoinFeatures},
    {"ai.onnx.ml.Imputer", SelectImputedValues},
};

}  // namespace

std::span<const Restatement> RestatedArithmetic() { return kRestatedArithmetic; }

}  // namespace lamina
