#include "remote/agent/turn.h"

#include "base/error.h"
#include "platform/io/files.h"
#include "platform/process/signals.h"
#include "remote/agent/program_cache.h"

namespace lamina::remote {
namespace {

// Interrupts blocking calls while it lives. A blocked flock gets the lock the moment it is free,
// where polling would lose every time to a client that sends job after job.
class PeriodicAlarm {
 public:
  PeriodicAlarm() {
    platform::HandleSignal(
        platform::Signal::kAlarm, [](int) {}, platform::WaitingCall::kFails);
    platform::SetAlarmInterval(0.2);
  }
  ~PeriodicAlarm() { platform::SetAlarmInterval(0); }
  PeriodicAlarm(const PeriodicAlarm&) = delete;
  PeriodicAlarm& operator=(const PeriodicAlarm&) = delete;
};

Descriptor OpenQueueLock(const std::string& cache_folder) {
  return platform::OpenLockFile(cache_folder + "/queue.lock").value;
}

}  // namespace

Turn::Turn(const std::string& cache_folder, FunctionRef<void()> while_waiting)
    : lock_(OpenQueueLock(cache_folder)) {
  if (!lock_.is_open()) {  // People clear their caches, also under a running agent.
    MakeCacheFolder(cache_folder);
    lock_ = OpenQueueLock(cache_folder);
  }
  if (platform::TryToLock(lock_)) return;
  const PeriodicAlarm alarm;
  while (const std::error_code error = platform::WaitForLock(lock_)) {
    if (error != std::errc::interrupted) {
      ThrowDevice("the agent cannot lock its queue in {}: {}", cache_folder, error.message());
    }
    while_waiting();
  }
}

}  // namespace lamina::remote
