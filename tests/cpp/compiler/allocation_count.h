#pragma once

#include <cstdint>

namespace lamina {

// How often any thread has called operator new, which this test program replaces.
int64_t AllocationCount();
// What the heap has given out and not yet got back, through operator new.
int64_t AllocatedBytes();
// The most that this was since the last call.
int64_t TakePeakAllocatedBytes();
// Makes the one allocation fail that raises AllocationCount to `count`.
void FailAllocationAt(int64_t count);

}  // namespace lamina
