#include "compiler/allocation_count.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> allocation_count = 0;
std::atomic<int64_t> allocated_bytes = 0;
std::atomic<int64_t> peak_bytes = 0;
std::atomic<int64_t> failing_count = 0;

// With the word that the heap keeps beside each block.
int64_t BlockBytes(void* memory) {
  return static_cast<int64_t>(malloc_usable_size(memory) + sizeof(size_t));
}

void* CountedAllocation(size_t size, size_t alignment) {
  if (++allocation_count == failing_count) return nullptr;
  void* memory = nullptr;
  const int failure = posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size);
  if (failure != 0) return nullptr;
  peak_bytes = std::max<int64_t>(peak_bytes, allocated_bytes += BlockBytes(memory));
  return memory;
}

void CountedRelease(void* memory) {
  if (memory != nullptr) allocated_bytes -= BlockBytes(memory);
  std::free(memory);
}

void* RequireAllocated(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

int64_t lamina::AllocationCount() { return allocation_count; }
int64_t lamina::AllocatedBytes() { return allocated_bytes; }
int64_t lamina::TakePeakAllocatedBytes() { return peak_bytes.exchange(allocated_bytes); }
void lamina::FailAllocationAt(int64_t count) { failing_count = count; }

void* operator new(size_t size) { return RequireAllocated(CountedAllocation(size, 1)); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return CountedAllocation(size, 1);
}
void* operator new(size_t size, std::align_val_t alignment) {
  return RequireAllocated(CountedAllocation(size, static_cast<size_t>(alignment)));
}
void* operator new(size_t size, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return CountedAllocation(size, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept { CountedRelease(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { CountedRelease(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  CountedRelease(memory);
}
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  CountedRelease(memory);
}
