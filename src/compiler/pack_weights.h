#pragma once

#include "program/program.h"

namespace lamina {

// Equal for calls that `variant` would give the same packed weights, which they then share.
std::string PackingKey(const Call& call, const Variant& variant);

// Gives calls their weights in their variants' packings, as new tensors, and frees each plain one
// once nothing else reads it. With `sizes_only` the new tensors have their sizes but no contents,
// so the program can be reported on, but not run or saved.
void PackWeights(ProgramDef& program, bool sizes_only = false);

}  // namespace lamina
