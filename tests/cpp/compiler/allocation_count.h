#pragma once

#include <cstdint>

namespace lamina {

// How often any thread has called operator new, which this test program replaces.
int64_t AllocationCount();

}  // namespace lamina
