#pragma once

#include "compiler/cost/cost_model.h"

namespace lamina {

// Gives each call its best candidate. Memory planning may then trade that for another.
void ChooseKernels(ProgramDef& program, const CompileOptions& options);

}  // namespace lamina
