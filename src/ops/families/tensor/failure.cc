#include "ops/families/families.h"

// lamina.Fail stands in for a branch that is invalid for the shapes that a model was compiled for.
// It throws `message` if it is ever reached, and has an output for each of `dtypes`.
namespace lamina {
namespace {

void InferFailure(const Operation& op) {
  op.attrs->String("message");
  const std::span<const int64_t> dtypes = op.attrs->Ints("dtypes");
  if (dtypes.size() != op.outputs.size()) ThrowInvalid("it needs one type for each output");
  for (int index = 0; index < op.output_count(); ++index) {
    op.output(index).dtype = DTypeFromOnnx(dtypes[index]);
  }
}

void BoundFailure(const Operation& op) {
  for (TensorView& output : op.outputs) output.shape = Shape();
}

void RunFailure(const Operation& op, Workspace) { ThrowInvalid("{}", op.attrs->String("message")); }

constexpr OpDef kFailureOps[] = {
    {.name = "lamina.Fail",
     .inputs = {0, 0},
     .outputs = {0, Arity::kAny},
     .attributes = "message dtypes",
     .infer = InferFailure,
     .bound = BoundFailure,
     .run = RunFailure},
};

}  // namespace

Family<OpDef> FailureOps() { return kFamilyOf<kFailureOps>; }

}  // namespace lamina
