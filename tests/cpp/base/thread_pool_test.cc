#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "platform/denormals.h"
#include "platform/system_files.h"

namespace lamina {
namespace {

bool DenormalsAreFlushed() {
  volatile float smallest_normal = 0x1p-126F;
  volatile float half = smallest_normal / 2;
  return half == 0;
}

// Holds every worker inside a task until all have one.
void RunOnEveryWorker(ThreadPool& pool, FunctionRef<void(int)> work) {
  std::atomic<int> arrived = 0;
  pool.ParallelFor(pool.threads(), [&](int64_t, int worker) {
    ++arrived;
    while (arrived < pool.threads()) std::this_thread::yield();
    work(worker);
  });
}

TEST(ThreadPools, RunEveryTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int tasks = 0; tasks < 300; ++tasks) {
      std::vector<int> runs(tasks);
      pool.ParallelFor(tasks,
                       [&](int64_t task, int worker) { runs[task] += worker < threads ? 1 : 2; });
      ASSERT_EQ(runs, std::vector<int>(tasks, 1));
    }
  }
}

TEST(ThreadPools, PassOnAWorkersErrorAndCarryOn) {
  ThreadPool pool(3);
  const auto fail_on_last = [](int worker) {
    if (worker == 2) ThrowInvalid("bad index");
  };
  EXPECT_THROW(RunOnEveryWorker(pool, fail_on_last), Error);
  std::atomic<int> total = 0;
  pool.ParallelFor(10, [&](int64_t, int) { ++total; });
  EXPECT_EQ(total, 10);
}

TEST(ThreadPools, FlushDenormalsOnWorkersAndRestoreTheCallersMode) {
  ThreadPool pool(3);
  {
    const platform::FlushDenormals flush;
    RunOnEveryWorker(pool, [](int) { EXPECT_TRUE(DenormalsAreFlushed()); });
  }
  EXPECT_FALSE(DenormalsAreFlushed());
}

TEST(ThreadPools, SleepWhenIdleAndWakeAgain) {
  ThreadPool pool(2);
  RunOnEveryWorker(pool, [](int) {});
  const std::string status = fmt::format("/proc/self/task/{}/status", pool.WorkerThreadIds()[0]);
  const auto asleep = [&] {
    return platform::ReadSystemFile(status).find("(sleeping)") != std::string::npos;
  };
  for (int tries = 0; tries < 5000 && !asleep(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  EXPECT_TRUE(asleep());
  std::atomic<int> woken = 0;
  RunOnEveryWorker(pool, [&](int) { ++woken; });
  EXPECT_EQ(woken, 2);
}

}  // namespace
}  // namespace lamina
