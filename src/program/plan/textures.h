#pragma once

#include "planner/textures.h"
#include "program/program.h"

namespace lamina {

// What each tensor on the GPU needs, with lifetimes counted in calls. A constant lives throughout,
// and a dimension that is known only at run time counts as 1. The other tensors of a static program
// may be folded.
struct TextureNeeds {
  std::vector<TensorId> tensors;
  std::vector<TextureRequest> requests;  // One for each of those.
};
TextureNeeds FindTextureNeeds(const ProgramDef& program);

// The same for one tensor, before there is a program.
TextureSpec TextureSpecOf(const Shape& shape, bool is_weights, bool half);

// Plans the textures, and records them in the program's static plan.
void AssignTextures(ProgramDef& program, bool may_fold);
// Whether a recorded texture holds some tensor only by folding it.
bool FoldsTextures(const ProgramDef& program);
// The recorded textures of a static program, or new ones for any other.
TexturePlan TexturePlanOf(const ProgramDef& program, const TextureNeeds& needs);

// Throws unless every kernel is given tensors on the device that it expects, none on the GPU
// leaves its function, and recorded textures are large enough and never shared at the same time.
void VerifyDevices(const ProgramDef& program);

}  // namespace lamina
