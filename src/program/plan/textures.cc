#include "program/plan/textures.h"

#include <limits>

#include "kernels/opencl/families.h"
#include "kernels/opencl/texels.h"
#include "ops/device.h"

namespace lamina {
namespace {

TextureExtent ImageLimitsOf(const ProgramDef& program) {
  const auto or_none = [](int64_t limit) {
    return limit > 0 ? limit : std::numeric_limits<int32_t>::max();
  };
  return {or_none(program.image_width_limit), or_none(program.image_height_limit)};
}

bool IsOnGpu(const ProgramDef& program, TensorId id) {
  return id != kNoTensor && program.tensors[id].device != DeviceKind::kCpu;
}

void RequireDevice(const ProgramDef& program, TensorId id, bool on_gpu) {
  if (id != kNoTensor &&
      (IsOnGpu(program, id) != on_gpu || (on_gpu && program.device == DeviceKind::kCpu))) {
    ThrowInvalid("'{}' is not on the device that it is used on", program.tensors[id].name);
  }
}

void VerifyCallDevices(const ProgramDef& program, const Call& call) {
  const bool on_gpu = call.variant != nullptr && call.variant->device != DeviceKind::kCpu;
  for (int index = 0; index < std::ssize(call.inputs); ++index) {
    RequireDevice(program, call.inputs[index],
                  on_gpu && call.op != kUploadOp && !call.def->shape_inputs.Has(index));
  }
  for (const TensorId id : call.outputs)
    RequireDevice(program, id, on_gpu && call.op != kDownloadOp);
}

TexturePlan RecordedTextures(const ProgramDef& program, const TextureNeeds& needs) {
  TexturePlan recorded;
  for (const Texture& texture : program.plan->textures) {
    const std::optional<TextureScope> scope = FindTextureScope(texture.scope);
    if (!scope) ThrowInvalid("'{}' is not a texture scope", texture.scope);
    recorded.textures.push_back({{texture.width, texture.height},
                                 texture.half ? DType::kFloat16 : DType::kFloat32,
                                 *scope});
  }
  for (const TensorId id : needs.tensors) {
    const Placement& placement = program.plan->placements[id];
    if (placement.region != Region::kTexture)
      ThrowInvalid("'{}' has no texture", program.tensors[id].name);
    recorded.assignment.push_back(placement.index);
  }
  return recorded;
}

}  // namespace

TextureSpec TextureSpecOf(const Shape& shape, bool is_weights, bool half) {
  const TextureScope scope = is_weights ? TextureScope::kWeight : TextureScope::kNhwc;
  const Shape blocked =
      is_weights ? opencl::BlockedWeights(shape) : opencl::PixelGrid::Of(shape).Blocked();
  return {MapToTexture(blocked, scope), half ? DType::kFloat16 : DType::kFloat32, scope};
}

TextureNeeds FindTextureNeeds(const ProgramDef& program) {
  TextureNeeds needs;
  std::vector<int64_t> positions(program.tensors.size(), -1);
  const auto note = [&](TensorId id, int64_t call, bool is_weights) {
    const TensorDef& tensor = program.tensors[id];
    const TextureSpec spec = TextureSpecOf(tensor.shape, is_weights, program.half_textures);
    if (positions[id] < 0) {
      positions[id] = std::ssize(needs.tensors);
      needs.tensors.push_back(id);
      const bool may_fold = program.plan && !tensor.is_constant;
      needs.requests.push_back({tensor.is_constant ? 0 : call, 0, spec,
                                may_fold ? opencl::PixelGrid::Of(tensor.shape).texels() : 0});
    }
    TextureRequest& request = needs.requests[positions[id]];
    if (request.spec.scope != spec.scope)
      ThrowInvalid("'{}' is used in two texture layouts", tensor.name);
    request.upper = tensor.is_constant ? std::ssize(program.calls) : call + 1;
  };
  for (int64_t position = 0; position < std::ssize(program.calls); ++position) {
    const Call& call = program.calls[position];
    for (int index = 0; index < std::ssize(call.inputs); ++index) {
      const TensorId id = call.inputs[index];
      if (!IsOnGpu(program, id)) continue;
      note(id, position, opencl::IsWeightsInput(call.op, index, program.tensors[id].is_constant));
    }
    for (const TensorId id : call.outputs) {
      if (IsOnGpu(program, id)) note(id, position, false);
    }
  }
  return needs;
}

void AssignTextures(ProgramDef& program, bool may_fold) {
  TextureNeeds needs = FindTextureNeeds(program);
  if (!may_fold) {
    for (TextureRequest& request : needs.requests) request.pixel_texels = 0;
  }
  const TexturePlan planned = PlanTextures(needs.requests, ImageLimitsOf(program));
  for (const TextureSpec& spec : planned.textures) {
    program.plan->textures.push_back({spec.extent.width, spec.extent.height,
                                      spec.dtype == DType::kFloat16,
                                      std::string(TextureScopeName(spec.scope))});
  }
  for (size_t index = 0; index < needs.tensors.size(); ++index) {
    program.plan->placements[needs.tensors[index]] = {Region::kTexture, planned.assignment[index]};
  }
}

TexturePlan TexturePlanOf(const ProgramDef& program, const TextureNeeds& needs) {
  if (program.plan) return RecordedTextures(program, needs);
  return PlanTextures(needs.requests, ImageLimitsOf(program));
}

bool FoldsTextures(const ProgramDef& program) {
  if (!program.plan || program.plan->textures.empty()) return false;
  const TextureNeeds needs = FindTextureNeeds(program);
  const TexturePlan plan = RecordedTextures(program, needs);
  for (size_t index = 0; index < needs.requests.size(); ++index) {
    const TextureSpec& texture = plan.textures.at(plan.assignment[index]);
    if (!texture.extent.Holds(needs.requests[index].spec.extent)) return true;
  }
  return false;
}

void VerifyDevices(const ProgramDef& program) {
  for (const Call& call : program.calls) VerifyCallDevices(program, call);
  for (const Function& function : program.functions) {
    for (const TensorId id : function.parameters) RequireDevice(program, id, false);
    for (const TensorId id : function.results()) RequireDevice(program, id, false);
  }
  const TextureNeeds needs = FindTextureNeeds(program);
  if (program.plan)
    CheckTexturePlan(needs.requests, RecordedTextures(program, needs), ImageLimitsOf(program));
}

}  // namespace lamina
