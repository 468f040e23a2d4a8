#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "base/checked.h"
#include "base/file.h"

namespace lamina {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;

int64_t ReadMemoryLimit() {
  int64_t limit = CheckedMul(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    const int64_t cgroup_limit = std::strtoll(ReadSystemFile(path).c_str(), nullptr, 10);
    if (cgroup_limit > 0) limit = std::min(limit, cgroup_limit);
  }
  return limit;
}

}  // namespace

int64_t MachineMemoryBytes() {
  static const int64_t kBytes = ReadMemoryLimit();
  return kBytes;
}

std::shared_ptr<std::byte> AllocateBytes(int64_t size) {
  // Huge pages spare large arrays most of their page faults and TLB misses.
  const bool huge = size >= kHugePageBytes;
  if (huge && size > MachineMemoryBytes()) {
    ThrowOverLimit("{} of memory is needed, and this machine has {}", FormatBytes(size),
                   FormatBytes(MachineMemoryBytes()));
  }
  const auto alignment = static_cast<std::align_val_t>(huge ? kHugePageBytes : kAlignment);
  void* memory = operator new(static_cast<size_t>(size), alignment, std::nothrow);
  if (memory == nullptr) ThrowOverLimit("{} of memory could not be allocated", FormatBytes(size));
  if (huge) madvise(memory, size / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory),
          [alignment](std::byte* bytes) { operator delete(bytes, alignment); }};
}

}  // namespace lamina
