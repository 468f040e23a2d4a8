#pragma once

#include "graph/graph.h"
#include "program/program.h"

namespace lamina {

// Turns the finished graph into tensors, calls, functions and bytecode, keeping its order. It fills
// in the whole program but for the target, device, executor, variants and plan.
ProgramDef Lower(const Model& model);

}  // namespace lamina
