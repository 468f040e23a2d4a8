#pragma once

#include <limits>

#include "program/program.h"

namespace lamina {

// When a tensor of a static program matters, in calls. Aliases count as calls like any other.
struct Lifetime {
  static constexpr CallId kForever = std::numeric_limits<CallId>::max();  // A model output.

  CallId producer = -1;  // -1: an input, a constant, or a tensor that nothing makes.
  CallId last_use = -1;  // The producer, if nothing reads it.
};

std::vector<Lifetime> TensorLifetimes(const ProgramDef& program);  // By TensorId.

inline int64_t TensorBytes(const TensorDef& tensor) { return ByteSize(tensor.dtype, tensor.shape); }

int64_t CallWorkspaceBytes(const ProgramDef& program, const Call& call, int threads);

}  // namespace lamina
