#pragma once

#include <cstdint>

namespace lamina {

// How often this process has called operator new, on any thread.
int64_t AllocationCount();

}  // namespace lamina
