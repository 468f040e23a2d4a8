#pragma once

// What an open dimension is likely to count, and the sizes that are worth trying for it.

#include <vector>

#include "lamina/program.h"
#include "program/program.h"

namespace lamina {

// In the order in which a search should try to change them.
enum class DimRole : uint8_t { kPast, kChannels, kImage, kVolume, kSteps, kSamples, kBatch };

DimRole RoleOfDim(const PortInfo& input, int axis);

std::vector<int64_t> UsualSizes(DimRole role);

// Best first: usual sizes, sizes that the weights and constants behind `input` suggest, and last 1.
std::vector<int64_t> SizesToTry(const ProgramDef& program, int input, DimRole role);

}  // namespace lamina
