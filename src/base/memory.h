#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace lamina {

// The machine's memory, or its cgroup's limit where that is lower.
int64_t MachineMemoryBytes();

// Uninitialised memory aligned to kAlignment, never null. A request that the machine cannot hold
// is refused at once, rather than left to the out-of-memory killer.
std::shared_ptr<std::byte> AllocateBytes(int64_t size);

// The new size of a block that has been outgrown. A large one that grows a little in every run
// would otherwise leave the heap full of holes, each just too small for the next.
inline int64_t GrownCapacity(int64_t capacity, int64_t needed) {
  constexpr int64_t kSmallBytes = 32 << 10;
  return capacity < kSmallBytes ? needed : std::max(needed, capacity + capacity / 8);
}

}  // namespace lamina
