#include "runtime/allocation_count.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> allocation_count = 0;

void* CountedAllocate(size_t size, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  ++allocation_count;
  void* memory = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), sizeof(void*));
  return posix_memalign(&memory, boundary, std::max<size_t>(size, 1)) == 0 ? memory : nullptr;
}

void* OrBadAlloc(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

int64_t lamina::AllocationCount() { return allocation_count; }

void* operator new(size_t size) { return OrBadAlloc(CountedAllocate(size)); }
void* operator new(size_t size, const std::nothrow_t&) noexcept { return CountedAllocate(size); }
void* operator new(size_t size, std::align_val_t alignment) {
  return OrBadAlloc(CountedAllocate(size, alignment));
}
void* operator new(size_t size, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  return CountedAllocate(size, alignment);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, size_t, std::align_val_t) noexcept { std::free(memory); }
