#include "remote/agent/turn.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/time.h>

#include <cerrno>
#include <csignal>

#include "base/error.h"
#include "remote/agent/program_cache.h"

namespace lamina::remote {
namespace {

// Interrupts blocking calls while it lives. A blocked flock gets the lock the moment it is free,
// where polling would lose every time to a client that sends job after job.
class PeriodicAlarm {
 public:
  PeriodicAlarm() {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    sigaction(SIGALRM, &action, nullptr);
    SetPeriod(200'000);
  }
  ~PeriodicAlarm() { SetPeriod(0); }
  PeriodicAlarm(const PeriodicAlarm&) = delete;
  PeriodicAlarm& operator=(const PeriodicAlarm&) = delete;

 private:
  static void SetPeriod(int microseconds) {
    const itimerval timer{{0, microseconds}, {0, microseconds}};
    setitimer(ITIMER_REAL, &timer, nullptr);
  }
};

Descriptor OpenQueueLock(const std::string& cache_folder) {
  return Descriptor(
      open((cache_folder + "/queue.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
}

}  // namespace

Turn::Turn(const std::string& cache_folder, FunctionRef<void()> while_waiting)
    : lock_(OpenQueueLock(cache_folder)) {
  if (!lock_.is_open()) {  // People clear their caches, also under a running agent.
    MakeCacheFolder(cache_folder);
    lock_ = OpenQueueLock(cache_folder);
  }
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) == 0) return;
  const PeriodicAlarm alarm;
  while (flock(lock_.get(), LOCK_EX) != 0) {
    if (errno != EINTR) {
      ThrowDevice("the agent cannot lock its queue in {}: {}", cache_folder, SystemErrorText());
    }
    while_waiting();
  }
}

}  // namespace lamina::remote
