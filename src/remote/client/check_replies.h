#pragma once

#include "remote/protocol.h"

// An agent's answers index the host's tables, so they are held against the program before use.
// Each of these throws a device error.
namespace lamina::remote {

void CheckTensors(const ProgramDef& program, std::span<const TensorId> ids,
                  const std::vector<TensorHeader>& headers);
void CheckCaptured(const ProgramDef& program, const Captured& captured);
void CheckSamples(const BenchSamples& samples);
void CheckSamples(const ProgramDef& program, const ProfileSamples& samples);

}  // namespace lamina::remote
