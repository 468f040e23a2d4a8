#pragma once

#include "base/function_ref.h"
#include "runtime/executor.h"

namespace lamina {

// Makes an executor, given what to use as the data pointer of each tensor on the GPU, by TensorId.
using HostExecutorFactory = FunctionRef<std::unique_ptr<Executor>(std::span<void* const> handles)>;

// Wraps either executor for a program that uses the GPU. It owns the queue and the textures,
// uploads the weights, and tells probes when the GPU really did its work.
std::unique_ptr<Executor> MakeDeviceExecutor(const ProgramDef& program,
                                             HostExecutorFactory make_host);

}  // namespace lamina
