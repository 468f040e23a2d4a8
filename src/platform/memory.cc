#include "platform/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "platform/cgroups.h"
#include "platform/io/files.h"
#include "platform/system_files.h"

namespace lamina::platform {

int64_t UsableMemoryBytes() {
  const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(physical, CgroupMemoryLimit().value_or(physical));
}

void PreferHugePages(void* memory, int64_t size) {
  madvise(memory, size / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

void LimitProcessMemory(int64_t bytes) {
  const uint64_t used = ReadSystemNumber("/proc/self/status", "VmData:") * 1024;
  const auto limit = static_cast<rlim_t>(std::min<uint64_t>(used + bytes, RLIM_INFINITY));
  const rlimit data{limit, limit};
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_DATA, &data);
  setrlimit(RLIMIT_CORE, &no_core);
  const Result<Descriptor> score = OpenForWriting("/proc/self/oom_score_adj");
  if (!score.error) WriteAll(score.value.get(), std::as_bytes(std::span("1000", 4)));
}

}  // namespace lamina::platform
