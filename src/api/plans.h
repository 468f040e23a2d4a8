#pragma once

#include "lamina/program.h"
#include "program/program.h"

namespace lamina {

// The definition of a program that has a memory plan. For any other, throws an error which says
// that `purpose` needs one, and which shapes to give if that would help.
const ProgramDef& StaticDef(const Program& program, std::string_view purpose);

// A copy with the plan that the graph executor uses on `threads` threads. It shares the weights.
ProgramDef WithPlanFor(const ProgramDef& program, int threads);

}  // namespace lamina
