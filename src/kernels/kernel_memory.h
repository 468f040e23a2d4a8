#pragma once

#include <cstddef>
#include <vector>

namespace lamina {

// Keeps the heap blocks of discarded kernels for the next ones, so that preparing a call again for
// other shapes allocates nothing.
class SpareKernelMemory {
 public:
  // While one exists, this thread's kernels give to `spares` and take from it.
  class Use {
   public:
    explicit Use(SpareKernelMemory& spares);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    SpareKernelMemory* outer_;
  };

  SpareKernelMemory();
  SpareKernelMemory(const SpareKernelMemory&) = delete;
  SpareKernelMemory& operator=(const SpareKernelMemory&) = delete;
  ~SpareKernelMemory();

  // Like operator new and delete. A block may be freed under another Use, or under none.
  static void* Allocate(size_t size);
  static void Free(void* block, size_t size) noexcept;

 private:
  struct Spare {
    void* block;
    size_t size;
  };

  std::vector<Spare> spares_;  // The oldest first. It never outgrows its first capacity.
};

// For the tables that a kernel holds.
template <typename T>
struct KernelAllocator {
  using value_type = T;

  KernelAllocator() = default;
  template <typename Other>
  explicit KernelAllocator(const KernelAllocator<Other>& /*other*/) {}

  // NOLINTBEGIN(readability-identifier-naming): the standard library's names.
  T* allocate(size_t count) {
    return static_cast<T*>(SpareKernelMemory::Allocate(count * sizeof(T)));
  }
  void deallocate(T* items, size_t count) { SpareKernelMemory::Free(items, count * sizeof(T)); }
  // NOLINTEND(readability-identifier-naming)
  bool operator==(const KernelAllocator&) const = default;
};

template <typename T>
using KernelVector = std::vector<T, KernelAllocator<T>>;

}  // namespace lamina
