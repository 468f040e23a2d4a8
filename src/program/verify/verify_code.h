#pragma once

#include "program/program.h"

namespace lamina {

// Checks the bytecode of a program whose calls and ports name existing tensors: every function is
// called from one place, every call runs once and in order, and every tensor is set once, read only
// while it is alive, and then freed or returned by the function that set it.
void VerifyCode(const ProgramDef& program);

}  // namespace lamina
