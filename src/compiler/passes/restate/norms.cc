#include <cmath>

#include "compiler/passes/restate/restatements.h"
#include "compiler/rewrite.h"

namespace lamina {
namespace {

// Whether the scale or bias is the same for every row that is normalised.
bool IsSharedByRows(const Value* parameter, int normalised_axes) {
  if (parameter == nullptr) return true;
  const Shape& shape = parameter->shape;
  return DimProduct(shape, 0, std::max(shape.rank() - normalised_axes, 0)) == 1;
}

Value* AsVectorOver(Expansion& steps, Value* parameter, const Shape& row) {
  if (parameter == nullptr) return nullptr;
  Value* whole = steps.Add("Expand", {parameter, steps.Ints({row.begin(), row.end()})});
  return steps.Add("Reshape", {whole, steps.Ints({row.element_count()})});
}

void AddNormStatistics(Expansion& steps, int axis) {
  Value* x = steps.input(0);
  IntVector axes = IdentityPermutation(x->shape.rank());
  axes.erase(axes.begin(), axes.begin() + axis);
  Value* mean = steps.Add("ReduceMean", {x, steps.Ints(axes)});
  if (steps.Wants(1)) steps.SetOutput(1, mean);
  if (!steps.Wants(2)) return;
  Value* centred = steps.Add("Sub", {x, mean});
  Value* variance =
      steps.Add("ReduceMean", {steps.Add("Mul", {centred, centred}), steps.Ints(axes)});
  Value* epsilon = steps.Scalar(x->dtype, steps.attrs().Float("epsilon", 1e-5F));
  steps.SetOutput(2, steps.Add("Reciprocal", {steps.Add("Sqrt", {steps.Plus(variance, epsilon)})}));
}

bool NormaliseFlatRows(Expansion& steps) {
  Value* x = steps.input(0);
  Value* scale = steps.input(1);
  Value* bias = steps.input(2);
  const int axis = NormalizeAxis(steps.attrs().Int("axis", -1), x->shape.rank());
  const Shape row = SubShape(x->shape, axis, x->shape.rank());
  const bool has_statistics = steps.Wants(1) || steps.Wants(2);
  const bool is_flat =
      row.rank() == 1 && scale->shape == row && (bias == nullptr || bias->shape == row);
  if (!TakesFloat32(steps) || scale->dtype != x->dtype || !row.is_static() ||
      (is_flat && !has_statistics)) {
    return false;
  }
  Value* flat = ReshapeTo(
      steps, x, JoinSizes(steps, {steps.Dims(x, 0, axis), steps.Ints({row.element_count()})}));
  const bool is_shared = IsSharedByRows(scale, row.rank()) && IsSharedByRows(bias, row.rank());
  Value* normal = steps.Main(
      steps.Add(steps.operation().def->name,
                {flat, AsVectorOver(steps, is_shared ? scale : steps.Scalar(x->dtype, 1), row),
                 AsVectorOver(steps, is_shared ? bias : nullptr, row)},
                steps.AttributesAmong({"epsilon"})));
  Value* y = ReshapeTo(steps, normal, steps.Add("Shape", {x}));
  if (has_statistics) AddNormStatistics(steps, axis);
  return Conclude(steps, is_shared ? y : steps.Plus(steps.Add("Mul", {y, scale}), bias));
}

bool DivideByDeviation(Expansion& steps) {
  if (!TakesFloat32(steps)) return false;
  const std::span<const int64_t> given = steps.attrs().Ints("axes");
  const IntVector axes =
      steps.attrs().Has("axes") ? IntVector(given.begin(), given.end()) : IntVector{0, 2, 3};
  if (axes.empty()) return false;
  Value* x = steps.input(0);
  Value* centred = steps.Add("Sub", {x, steps.Add("ReduceMean", {x, steps.Ints(axes)})});
  Value* variance =
      steps.Add("ReduceMean", {steps.Add("Mul", {centred, centred}), steps.Ints(axes)});
  Value* divisor = steps.Plus(steps.Add("Sqrt", {variance}), steps.Scalar(x->dtype, 1e-9));
  return Conclude(steps, steps.Add("Div", {centred, divisor}));
}

bool DivideByLength(Expansion& steps) {
  if (!TakesFloat32(steps)) return false;
  Value* x = steps.input(0);
  Value* length = steps.Add(steps.attrs().Int("p", 2) == 1 ? "ReduceL1" : "ReduceL2",
                            {x, steps.Ints({steps.attrs().Int("axis", -1)})});
  Value* is_zero = steps.Add("Equal", {length, steps.Scalar(x->dtype, 0)});
  Value* divisor = steps.Add("Where", {is_zero, steps.Scalar(x->dtype, HUGE_VAL), length});
  return Conclude(steps, steps.Add("Div", {x, divisor}));
}

constexpr Restatement kRestatedNorms[] = {
    {"LayerNormalization", NormaliseFlatRows},
    {"LpNormalization", DivideByLength},
    {"MeanVarianceNormalization", DivideByDeviation},
    {"RMSNormalization", NormaliseFlatRows},
};

}  // namespace

std::span<const Restatement> RestatedNorms() { return kRestatedNorms; }

}  // namespace lamina
