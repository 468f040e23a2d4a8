#include "compiler/allocation_count.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> allocation_count = 0;

void* CountedAllocation(size_t size, size_t alignment) {
  ++allocation_count;
  void* memory = nullptr;
  const int failure = posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size);
  return failure == 0 ? memory : nullptr;
}

void* RequireAllocated(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

int64_t lamina::AllocationCount() { return allocation_count; }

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
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
