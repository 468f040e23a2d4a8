#include "base/memory.h"

#include <new>

#include "base/checked.h"
#include "platform/memory.h"

namespace lamina {

int64_t MachineMemoryBytes() {
  static const int64_t kBytes = platform::UsableMemoryBytes();
  return kBytes;
}

std::shared_ptr<std::byte> AllocateBytes(int64_t size) {
  // Huge pages spare large arrays most of their page faults and TLB misses.
  const bool huge = size >= platform::kHugePageBytes;
  if (huge && size > MachineMemoryBytes()) {
    ThrowOverLimit("{} of memory is needed, and this machine has {}", FormatBytes(size),
                   FormatBytes(MachineMemoryBytes()));
  }
  const auto alignment =
      static_cast<std::align_val_t>(huge ? platform::kHugePageBytes : kAlignment);
  void* memory = operator new(static_cast<size_t>(size), alignment, std::nothrow);
  if (memory == nullptr) ThrowOverLimit("{} of memory could not be allocated", FormatBytes(size));
  if (huge) platform::PreferHugePages(memory, size);
  return {static_cast<std::byte*>(memory),
          [alignment](std::byte* bytes) { operator delete(bytes, alignment); }};
}

}  // namespace lamina
