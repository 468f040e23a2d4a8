#pragma once

#include <cstddef>
#include <cstdint>

namespace lamina::platform {

inline constexpr int64_t kHugePageBytes = 2 << 20;

// The machine's memory, or the limit of the process's cgroups where that is lower.
int64_t UsableMemoryBytes();

// Asks for huge pages, which the system need not give. `memory` is aligned to one.
void PreferHugePages(void* memory, int64_t size);

// Lets the process add at most `bytes` to its private memory, which leaves out mapped files. If the
// machine runs short all the same, this is the process to kill, and it leaves no core dump.
void LimitProcessMemory(int64_t bytes);

}  // namespace lamina::platform
