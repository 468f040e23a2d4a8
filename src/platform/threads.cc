#include "platform/threads.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "platform/result.h"
#include "platform/system_files.h"

namespace lamina::platform {

std::vector<int> AllowedCores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) != 0) return {0};
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

std::error_code RestrictToCores(std::span<const int> cores) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int core : cores) {
    if (core < 0 || core >= CPU_SETSIZE) return std::make_error_code(std::errc::invalid_argument);
    CPU_SET(core, &mask);
  }
  return ErrorUnlessZero(sched_setaffinity(0, sizeof(mask), &mask));
}

int CurrentCore() { return sched_getcpu(); }

void LeaveCore(int core) {
  cpu_set_t allowed;
  if (core < 0 || CurrentCore() != core || sched_getaffinity(0, sizeof(allowed), &allowed) != 0) {
    return;
  }
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0) {
    sched_setaffinity(0, sizeof(allowed), &allowed);
  }
}

int ForkCount() {
  static int count = 0;  // Written only while the child has one thread.
  [[maybe_unused]] static const int kWatching = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

int CurrentThreadId() { return static_cast<int>(syscall(SYS_gettid)); }

int64_t ThreadCpuNanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

double ThreadWaitedMicroseconds() {
  // The second of three numbers, in nanoseconds.
  return static_cast<double>(ReadSystemNumber("/proc/thread-self/schedstat", " ")) / 1e3;
}

}  // namespace lamina::platform
