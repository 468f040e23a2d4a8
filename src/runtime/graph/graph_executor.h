#pragma once

#include "runtime/executor.h"

namespace lamina {

// Runs a static program as a flat list of prepared kernel calls over one arena. Calls that the plan
// has made aliases do not run, and the probe hears nothing of them. Throws if the program has no
// plan, or if a plan for the pool's thread count breaks the stored budget.
//
// A tensor on another device is opaque: its view points at its entry in `device_handles`, which
// is indexed by TensorId.
std::unique_ptr<Executor> MakeGraphExecutor(std::shared_ptr<const VerifiedProgram> program,
                                            ThreadPool& pool,
                                            std::span<void* const> device_handles = {});

// Memory that an executor uses but does not own.
struct LentMemory {
  std::span<std::byte> arena;  // Aligned to kAlignment.
  // Room for each, which is looked up here at every run. One that is part of another may go unused.
  std::span<std::byte* const> outputs;
};

// The same in the caller's memory. Throws if the arena is too small.
std::unique_ptr<Executor> MakeGraphExecutorIn(const LentMemory& memory,
                                              std::shared_ptr<const VerifiedProgram> program,
                                              ThreadPool& pool,
                                              std::span<void* const> device_handles = {});

}  // namespace lamina
