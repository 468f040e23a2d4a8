#pragma once

#include <cstdint>
#include <vector>

namespace lamina {

// A graph reduced to what decides its peak memory. Tasks are numbered in an order that can run.
struct OrderProblem {
  struct Task {
    std::vector<int32_t> after;   // The tasks that make its inputs.
    std::vector<int32_t> reads;   // Storages, each once.
    std::vector<int32_t> writes;  // Storages that it brings into being.
    std::vector<int32_t> reuses;  // Those of `reads` that it can overwrite, if it reads them last.
  };

  std::vector<Task> tasks;
  std::vector<int64_t> storage_bytes;
};

// The most bytes alive during any task, when they run in `order`.
int64_t PeakOfOrder(const OrderProblem& problem, const std::vector<int32_t>& order);

// An order with a lower peak than the tasks' own, or that one if none is found. The search is
// limited by work, so its result is the same everywhere.
std::vector<int32_t> SearchOrder(const OrderProblem& problem);

}  // namespace lamina
