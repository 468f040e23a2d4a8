#include <cstring>

#include "ops/families/families.h"
#include "ops/families/tensor/strings.h"
#include "ops/numbers.h"
#include "ops/operands.h"

namespace lamina {
namespace {

void InferCast(const Operation& op) {
  SetOutput(op, 0, DTypeFromOnnx(op.attrs->Int("to")), op.input(0).shape);
}

void InferCastLike(const Operation& op) { SetOutput(op, 0, op.input(1).dtype, op.input(0).shape); }

void InferBitCast(const Operation& op) {
  InferCast(op);
  const DType from = op.input(0).dtype;
  const DType to = op.output(0).dtype;
  if (ElementSize(from) != ElementSize(to)) {
    ThrowInvalid("{} and {} differ in size", DTypeName(from), DTypeName(to));
  }
}

void RunBitCast(const Operation& op, Workspace) {
  std::memmove(op.output(0).data, op.input(0).data, op.output(0).size_bytes());
}

void RunCast(const Operation& op, Workspace workspace) {
  if (op.input(0).dtype == op.output(0).dtype) return RunBitCast(op, workspace);
  if (op.input(0).dtype == DType::kString || op.output(0).dtype == DType::kString) {
    return CastStrings(op.input(0), op.output(0));
  }
  DispatchWide(op.input(0).dtype, [&]<typename Wide>(Wide) {
    TransformNumbers<Wide>(op.input(0), op.output(0), [](std::span<Wide>) {});
  });
}

// `saturate` and `round_mode` concern only the 8-bit float types, which Lamina does not have.
constexpr OpDef kCastOps[] = {
    {.name = "Cast",
     .attributes = "to saturate round_mode",
     .infer = InferCast,
     .run = RunCast,
     .pointwise = true},
    {.name = "CastLike",
     .since_opset = 15,
     .inputs = {2, 2},
     .attributes = "saturate round_mode",
     .infer = InferCastLike,
     .run = RunCast},
    {.name = "BitCast",
     .since_opset = 26,
     .attributes = "to",
     .infer = InferBitCast,
     .run = RunBitCast},
};

}  // namespace

Family<OpDef> CastOps() { return kFamilyOf<kCastOps>; }

}  // namespace lamina
