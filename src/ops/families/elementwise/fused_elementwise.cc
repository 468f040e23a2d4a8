#include <cmath>

#include "ops/elementwise_program.h"
#include "ops/families/families.h"
#include "ops/forms/rows.h"
#include "ops/fused.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

static_assert(ElementwiseProgram::kMaxInputs <= StridedRun::kMaxOperands);

ElementwiseProgram ReadChain(const Operation& op) {
  return ElementwiseProgram::Read(*op.attrs, op.input_count());
}

void InferChain(const Operation& op) {
  ReadChain(op);
  Shape shape;
  for (int index = 0; index < op.input_count(); ++index) {
    RequireType(op, index, {DType::kFloat32});
    shape = Broadcast(shape, op.input(index).shape);
  }
  SetOutput(op, 0, DType::kFloat32, shape);
}

double ApplyChainStep(const ElementwiseStep& step, double a, double b) {
  switch (step.kind) {
    case StepKind::kAdd:
      return a + b;
    case StepKind::kSub:
      return a - b;
    case StepKind::kMul:
      return a * b;
    case StepKind::kDiv:
      return a / b;
    case StepKind::kMin:
      return MinOrNan(a, b);
    case StepKind::kMax:
      return MaxOrNan(a, b);
    case StepKind::kPRelu:
      return a < 0 ? a * b : a;
    case StepKind::kNeg:
      return -a;
    case StepKind::kAbs:
      return std::fabs(a);
    case StepKind::kSqrt:
      return std::sqrt(a);
    case StepKind::kReciprocal:
      return 1 / a;
    case StepKind::kExp:
      return std::exp(a);
    case StepKind::kLog:
      return std::log(a);
    case StepKind::kErf:
      return std::erf(a);
    case StepKind::kActivate:
      break;
  }
  return step.activation.Apply(a);
}

void RunChain(const Operation& op, Workspace) {
  const ElementwiseProgram program = ReadChain(op);
  const Shape& shape = op.output(0).shape;
  std::array<Shape, ElementwiseProgram::kMaxInputs> strides;
  for (int input = 0; input < op.input_count(); ++input) {
    strides[input] = BroadcastStrides(op.input(input).shape, shape);
  }
  auto* result = op.output(0).as<float>();
  // Slots are float32, so that each step rounds and overflows as its own operator would.
  std::array<float, ElementwiseProgram::kMaxInputs + ElementwiseProgram::kMaxSteps> slots{};
  ForEachRun(shape, {strides.data(), op.inputs.size()}, [&](const StridedRun& run) {
    for (int64_t index = 0; index < run.length; ++index) {
      int slot = 0;
      for (; slot < op.input_count(); ++slot) {
        slots[slot] = op.input(slot).as<float>()[run.At(slot, index)];
      }
      for (const ElementwiseStep& step : program.steps()) {
        slots[slot++] = static_cast<float>(ApplyChainStep(step, slots[step.a], slots[step.b]));
      }
      *result++ = slots[slot - 1];
    }
  });
}

double ChainFlops(const Operation& op) {
  return OneFlopPerOutput(op) * static_cast<double>(ReadChain(op).steps().size());
}

constexpr OpDef kFusedElementwiseOps[] = {
    {.name = fused::kElementwise,
     .inputs = {1, Arity::kAny},
     .attributes = "steps parameters",
     .infer = InferChain,
     .run = RunChain,
     .flops = ChainFlops,
     .pointwise = true,
     .input_rows = BroadcastRows},
};

}  // namespace

Family<OpDef> FusedElementwiseOps() { return kFamilyOf<kFusedElementwiseOps>; }

}  // namespace lamina
