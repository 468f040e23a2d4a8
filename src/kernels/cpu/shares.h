#pragma once

#include <algorithm>
#include <cstdint>

#include "base/checked.h"
#include "base/thread_pool.h"

namespace lamina::cpu {

// Streaming this many elements takes about as long as handing a task to another core.
inline constexpr int64_t kMinShareElements = 8192;

// The fewest items worth a task, when each is as much work as streaming `elements_per_item`.
inline int64_t MinShareItems(int64_t elements_per_item) {
  return CeilDiv(kMinShareElements, std::max<int64_t>(elements_per_item, 1));
}

// Covers [0, count) with calls of body(begin, end, worker), in parallel if there is enough to give
// each at least about `min_share`. Shares start at multiples of `grain`.
template <typename Body>
void ForEachShare(ThreadPool& pool, int64_t count, int64_t min_share, int64_t grain,
                  const Body& body) {
  const int threads = pool.threads();
  if (threads == 1 || count < 2 * min_share) return body(int64_t{0}, count, 0);
  // Several tasks per thread let the others make up for one that starts late.
  constexpr int64_t kTasksPerThread = 4;
  int64_t tasks = std::min(count / min_share, threads * kTasksPerThread);
  if (tasks > threads) tasks -= tasks % threads;
  const int64_t grains = CeilDiv(count, grain);
  tasks = std::min(tasks, grains);
  const auto start = [&](int64_t task) {
    return std::min(count, (grains / tasks * task + grains % tasks * task / tasks) * grain);
  };
  pool.ParallelFor(tasks,
                   [&](int64_t task, int worker) { body(start(task), start(task + 1), worker); });
}

}  // namespace lamina::cpu
