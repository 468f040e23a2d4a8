#include "kernels/kernel_memory.h"

#include <algorithm>
#include <utility>

namespace lamina {
namespace {

constexpr size_t kMostSpareBlocks = 32;

thread_local SpareKernelMemory* spares_in_use = nullptr;

}  // namespace

SpareKernelMemory::Use::Use(SpareKernelMemory& spares)
    : outer_(std::exchange(spares_in_use, &spares)) {}

SpareKernelMemory::Use::~Use() { spares_in_use = outer_; }

SpareKernelMemory::SpareKernelMemory() { spares_.reserve(kMostSpareBlocks); }

SpareKernelMemory::~SpareKernelMemory() {
  for (const Spare& spare : spares_) ::operator delete(spare.block);
}

void* SpareKernelMemory::Allocate(size_t size) {
  if (spares_in_use == nullptr) return ::operator new(size);
  std::vector<Spare>& spares = spares_in_use->spares_;
  const auto spare = std::find_if(spares.begin(), spares.end(),
                                  [size](const Spare& other) { return other.size == size; });
  if (spare == spares.end()) return ::operator new(size);
  void* block = spare->block;
  spares.erase(spare);
  return block;
}

void SpareKernelMemory::Free(void* block, size_t size) noexcept {
  if (spares_in_use == nullptr) return ::operator delete(block);
  std::vector<Spare>& spares = spares_in_use->spares_;
  if (spares.size() == kMostSpareBlocks) {
    ::operator delete(spares.front().block);
    spares.erase(spares.begin());
  }
  spares.push_back({block, size});
}

}  // namespace lamina
