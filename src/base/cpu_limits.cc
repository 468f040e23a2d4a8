#include "base/cpu_limits.h"

#include <algorithm>

#include "base/error.h"
#include "platform/board.h"
#include "platform/cgroups.h"
#include "platform/threads.h"

namespace lamina {

void PinThread(std::span<const int> cores) {
  if (const std::error_code error = platform::RestrictToCores(cores)) {
    ThrowInvalid("cannot run on the chosen cores: {}", error.message());
  }
}

int DefaultThreadCount() {
  // Threads share a layer's work evenly, so all would wait for one on a little core.
  const double cores = platform::CountBigCores(platform::AllowedCores());
  // A fractional quota rounds down: a thread more would be throttled in the middle of a kernel.
  return std::max(1, static_cast<int>(std::min(cores, platform::CpuQuota().value_or(cores))));
}

}  // namespace lamina
