#pragma once

// Planned state. Its input is memory that lasts from run to run, and that the program may write.
// Its output comes from a view call, the store, whose result lies in that memory. A plan makes the
// store an alias where the new value can be computed in place, and otherwise it copies.

#include <vector>

#include "program/program.h"

namespace lamina {

int64_t StateBytes(const ProgramDef& program);

// By input and by output: whether it is that of a planned state.
std::vector<bool> PlannedStateInputs(const ProgramDef& program);
std::vector<bool> PlannedStateOutputs(const ProgramDef& program);

// By TensorId: for a store's result, the input in whose memory it lies, and otherwise -1.
std::vector<int32_t> StoredInInputs(const ProgramDef& program);

// The same, for the results that the VM writes straight into a state: those of the appends to a
// cache, after which nothing reads its old value.
std::vector<int32_t> AppendedInInputs(const ProgramDef& program);

// Throws unless the states fit the ports, which must have been verified.
void VerifyStates(const ProgramDef& program);

}  // namespace lamina
