#pragma once

#include <string>

#include "program/program.h"

namespace lamina {

// The bytecode of a verified program as text, one instruction a line.
std::string Disassemble(const ProgramDef& program);

}  // namespace lamina
