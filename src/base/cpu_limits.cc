#include "base/cpu_limits.h"

#include <algorithm>

#include "base/error.h"
#include "platform/cgroups.h"
#include "platform/threads.h"

namespace lamina {

void PinThread(std::span<const int> cores) {
  if (const std::error_code error = platform::RestrictToCores(cores)) {
    ThrowInvalid("cannot run on the chosen cores: {}", error.message());
  }
}

int DefaultThreadCount() {
  const auto cores = static_cast<double>(platform::AllowedCores().size());
  // A fractional quota rounds down: a thread more would be throttled in the middle of a kernel.
  return std::max(1, static_cast<int>(std::min(cores, platform::CpuQuota().value_or(cores))));
}

}  // namespace lamina
