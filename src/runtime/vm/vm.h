#pragma once

#include "runtime/executor.h"

namespace lamina {

// Runs any program's bytecode. Only under a plan for the VM do kernels work in place.
//
// `device_handles` is empty, or has an entry for each tensor. One that is not null stands in for
// the tensor's data when kernels run, and the VM allocates nothing for that tensor.
// Under a plan, the arena and outputs lie in `block`, if one is given. It is aligned to kAlignment.
std::unique_ptr<Executor> MakeVirtualMachine(std::shared_ptr<const VerifiedProgram> program,
                                             ThreadPool& pool,
                                             std::span<void* const> device_handles = {},
                                             std::span<std::byte> block = {});

}  // namespace lamina
