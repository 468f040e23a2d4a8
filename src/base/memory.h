#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lamina {

// The machine's memory, or its cgroup's limit where that is lower.
int64_t MachineMemoryBytes();

// Uninitialised memory aligned to kAlignment, never null. A request that the machine cannot hold
// is refused at once, rather than left to the out-of-memory killer.
std::shared_ptr<std::byte> AllocateBytes(int64_t size);

}  // namespace lamina
