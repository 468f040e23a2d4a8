#pragma once

#include "program/program.h"

namespace lamina {

// How many calls at the start of the main function the graph executor could run.
int32_t StaticCallCount(const ProgramDef& program);

// Where the VM takes over after the first `calls` calls, which must be such.
struct Handover {
  size_t position = 0;            // In the main function's code.
  std::vector<TensorId> tensors;  // What those calls made, and is still needed.
};
Handover FindHandover(const ProgramDef& program, int32_t calls);

// Those calls as a static program, whose outputs are the tensors handed over. Tensors and calls
// keep their ids. It has the prefix's plan, and is not yet verified.
ProgramDef PrefixProgram(const ProgramDef& program, const StaticPrefix& prefix);

}  // namespace lamina
