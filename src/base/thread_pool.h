#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/function_ref.h"

namespace lamina {

inline constexpr int kMaxThreads = 256;

// Runs the parts of one kernel at a time. The caller is worker 0, so a pool of one starts no
// thread. Workers spin for a moment between kernels and then sleep, so an idle pool costs nothing.
// A forked child starts workers of its own.
class ThreadPool {
 public:
  using Body = FunctionRef<void(int64_t task, int worker)>;

  // With `cores`, worker i > 0 is pinned to cores[i % size]. Pinning the caller is up to it.
  explicit ThreadPool(int threads, const std::vector<int>& cores = {});
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }

  // Calls `body` once for each task in [0, tasks), and returns when all are done. Each worker
  // starts on its own contiguous share, so that consecutive kernels find their rows in its cache,
  // and then helps the others. It never allocates. An exception is passed on to the caller.
  void ParallelFor(int64_t tasks, Body body) {
    if (threads_ > 1 && tasks > 1) return Distribute(tasks, body);
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
  }

  // The operating system's ids of the workers that the pool started.
  std::vector<int> WorkerThreadIds() const;

 private:
  class Workers;

  void StartWorkers();
  void AbandonWorkersAfterFork();
  void Distribute(int64_t tasks, Body body);

  int threads_;
  std::vector<int> cores_;
  int fork_count_ = 0;  // When the workers were started.
  std::unique_ptr<Workers> workers_;
};

}  // namespace lamina
