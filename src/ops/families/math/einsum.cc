#include "ops/forms/einsum.h"

#include <array>

#include "ops/families/families.h"
#include "ops/families/math/layer_rules.h"
#include "ops/iteration.h"

namespace lamina {
namespace {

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

Family<OpDef> EinsumOps() { return kFamilyOf<kEinsumOps>; }

}  // namespace lamina
