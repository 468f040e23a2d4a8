#include "ops/device.h"

#include <cstring>

#include "ops/families/families.h"
#include "ops/operands.h"

namespace lamina {
namespace {

void InferRegroup(const Operation& op) {
  const Shape shape(op.attrs->Ints("shape"));
  if (shape.element_count() != op.input(0).count()) {
    ThrowInvalid("a {} tensor cannot be reshaped to {}", op.input(0).shape.ToString(),
                 shape.ToString());
  }
  SetOutput(op, 0, op.input(0).dtype, shape);
}

void CopyOnHost(const Operation& op, Workspace /*workspace*/) {
  std::memcpy(op.output(0).data, op.input(0).data, op.input(0).size_bytes());
}

constexpr OpDef kDeviceOps[] = {
    {.name = kUploadOp, .infer = InferLikeInput, .run = CopyOnHost},
    {.name = kDownloadOp, .infer = InferLikeInput, .run = CopyOnHost},
    {.name = kRegroupOp, .attributes = "shape", .infer = InferRegroup, .run = CopyOnHost},
};

}  // namespace

Family<OpDef> DeviceOps() { return kFamilyOf<kDeviceOps>; }

}  // namespace lamina
