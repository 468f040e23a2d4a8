#pragma once

#include "runtime/executor.h"

namespace lamina {

// Runs any program's bytecode. A kernel's outputs never share memory with its inputs, so a probe
// may repeat kernels without changing the run.
std::unique_ptr<Executor> MakeVirtualMachine(std::shared_ptr<const VerifiedProgram> program,
                                             ThreadPool& pool);

}  // namespace lamina
