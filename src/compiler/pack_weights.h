#pragma once

#include "program/program.h"

namespace lamina {

// Gives calls their weights in their variants' packings, as new tensors, and frees the plain ones
// that nothing else reads. With `sizes_only` their memory is reserved but never touched, so the
// program can be reported on, but must not be run or saved.
void PackWeights(ProgramDef& program, bool sizes_only = false);

}  // namespace lamina
