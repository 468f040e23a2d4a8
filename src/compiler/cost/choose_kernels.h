#pragma once

#include "compiler/compile.h"

namespace lamina {

// Gives each call the fastest variant that applies on its device.
void SelectVariants(ProgramDef& program, const CompileOptions& options);

// Gives calls their weights in their variants' packings, as new tensors, and frees the plain ones
// that nothing else reads.
void PackWeights(ProgramDef& program);

}  // namespace lamina
