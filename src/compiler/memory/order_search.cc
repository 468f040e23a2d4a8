#include "compiler/memory/order_search.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>
#include <unordered_map>

#include "base/checked.h"

namespace lamina {
namespace {

constexpr int32_t kWindowTasks = 64;  // A set of them is one machine word.
constexpr size_t kBeamWidth = 128;    // With fewer partial orders than this, the search is exact.
constexpr int64_t kOrderWork = 4'000'000;

using TaskSet = uint64_t;

bool Lists(const std::vector<int32_t>& values, int32_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

struct TaskLoad {
  int64_t during = 0;
  int64_t after = 0;
};

// `dies` says whether nothing reads a storage after this task.
template <typename Dies>
TaskLoad RunTask(const OrderProblem& problem, int32_t index, int64_t before, const Dies& dies) {
  const OrderProblem::Task& task = problem.tasks[index];
  int64_t written = 0;
  int64_t freed = 0;
  int64_t reused = 0;
  for (const int32_t storage : task.writes) {
    written += problem.storage_bytes[storage];
    if (dies(storage)) freed += problem.storage_bytes[storage];
  }
  for (const int32_t storage : task.reads) {
    if (!dies(storage)) continue;
    freed += problem.storage_bytes[storage];
    if (Lists(task.reuses, storage)) reused = problem.storage_bytes[storage];
  }
  return {before + std::max<int64_t>(written - reused, 0), before + written - freed};
}

struct OrderTrace {
  std::vector<int32_t> last_use;  // By storage: a position in the order.
  std::vector<TaskLoad> loads;    // By position.
  int32_t peak_position = 0;

  int64_t peak() const { return loads.empty() ? 0 : loads[peak_position].during; }
};

OrderTrace TraceOrder(const OrderProblem& problem, const std::vector<int32_t>& order) {
  OrderTrace trace{.last_use = std::vector<int32_t>(problem.storage_bytes.size())};
  for (int32_t position = 0; position < std::ssize(order); ++position) {
    const OrderProblem::Task& task = problem.tasks[order[position]];
    for (const int32_t storage : task.writes) trace.last_use[storage] = position;
    for (const int32_t storage : task.reads) trace.last_use[storage] = position;
  }
  for (int32_t position = 0; position < std::ssize(order); ++position) {
    const int64_t before = position == 0 ? 0 : trace.loads.back().after;
    trace.loads.push_back(RunTask(problem, order[position], before, [&](int32_t storage) {
      return trace.last_use[storage] == position;
    }));
    if (trace.loads.back().during > trace.peak()) trace.peak_position = position;
  }
  return trace;
}

// Finishes each branch before starting the next, which suits graphs that are wide and regular.
std::vector<int32_t> DepthFirstOrder(const OrderProblem& problem) {
  std::vector<bool> has_reader(problem.tasks.size());
  for (const OrderProblem::Task& task : problem.tasks) {
    for (const int32_t earlier : task.after) has_reader[earlier] = true;
  }
  std::vector<int32_t> order;
  std::vector<bool> visited(problem.tasks.size());
  std::vector<std::pair<int32_t, size_t>> stack;  // A task, and how many of its sources are done.
  for (int32_t root = 0; root < std::ssize(problem.tasks); ++root) {
    if (!has_reader[root]) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      const auto [task, done] = stack.back();
      if (done == problem.tasks[task].after.size()) {
        order.push_back(task);
        stack.pop_back();
        continue;
      }
      ++stack.back().second;
      const int32_t source = problem.tasks[task].after[done];
      if (!visited[source]) stack.emplace_back(source, 0);
      visited[source] = true;
    }
  }
  return order;
}

// Dynamic programming over the sets of tasks done, for the stretch of an order around its peak.
// What is alive after a set does not depend on the order inside it, so only the best one is kept.
class WindowSearch {
 public:
  WindowSearch(const OrderProblem& problem, const OrderTrace& trace, std::vector<int32_t>& order)
      : problem_(problem), trace_(trace) {
    const auto count = static_cast<int32_t>(order.size());
    begin_ = std::max(std::min(trace.peak_position - kWindowTasks / 2, count - kWindowTasks), 0);
    window_ = std::span(order).subspan(begin_, std::min(kWindowTasks, count - begin_));
    std::unordered_map<int32_t, TaskSet> bits;
    for (size_t slot = 0; slot < window_.size(); ++slot) {
      const OrderProblem::Task& task = problem.tasks[window_[slot]];
      needs_.push_back(0);
      for (const int32_t source : task.after) needs_.back() |= bits[source];
      bits[window_[slot]] = TaskSet{1} << slot;
      for (const int32_t storage : task.reads) readers_[storage] |= TaskSet{1} << slot;
    }
  }

  // Reorders the window if that lowers its peak.
  bool Improve(int64_t& work) {
    std::vector<std::vector<State>> layers = {
        {{.alive = begin_ == 0 ? 0 : trace_.loads[begin_ - 1].after}}};
    while (layers.size() <= window_.size()) {
      layers.push_back(Extend(layers.back(), work));
      if (layers.back().empty() || work < 0) return false;
    }
    const std::vector<int32_t> tasks(window_.begin(), window_.end());
    size_t index = 0;
    for (size_t layer = window_.size(); layer > 0; --layer) {
      window_[layer - 1] = tasks[layers[layer][index].slot];
      index = layers[layer][index].parent;
    }
    return true;
  }

 private:
  struct State {
    TaskSet done = 0;
    int64_t alive = 0;
    int64_t peak = 0;
    size_t parent = 0;
    size_t slot = 0;  // Of the task that ran last.
  };

  bool Dies(int32_t storage, TaskSet done) const {
    if (trace_.last_use[storage] >= begin_ + std::ssize(window_)) return false;
    const auto readers = readers_.find(storage);
    return readers == readers_.end() || (readers->second & ~done) == 0;
  }

  std::vector<State> Extend(const std::vector<State>& states, int64_t& work) const {
    std::vector<State> next;
    for (size_t parent = 0; parent < states.size(); ++parent) {
      const State& state = states[parent];
      for (size_t slot = 0; slot < window_.size(); ++slot) {
        const TaskSet done = state.done | TaskSet{1} << slot;
        if (done == state.done || (needs_[slot] & ~state.done) != 0) continue;
        work -= 4 + std::ssize(problem_.tasks[window_[slot]].reads);
        const TaskLoad load = RunTask(problem_, window_[slot], state.alive,
                                      [&](int32_t storage) { return Dies(storage, done); });
        if (load.during >= trace_.peak()) continue;
        next.push_back({done, load.after, std::max(state.peak, load.during), parent, slot});
      }
    }
    // Ties go to the order that keeps closest to the present one.
    std::sort(next.begin(), next.end(), [](const State& a, const State& b) {
      return std::tie(a.done, a.peak, b.slot) < std::tie(b.done, b.peak, a.slot);
    });
    const auto same_set = [](const State& a, const State& b) { return a.done == b.done; };
    next.erase(std::unique(next.begin(), next.end(), same_set), next.end());
    std::stable_sort(next.begin(), next.end(), [](const State& a, const State& b) {
      return std::tie(a.alive, a.peak) < std::tie(b.alive, b.peak);
    });
    next.resize(std::min(next.size(), kBeamWidth));
    return next;
  }

  const OrderProblem& problem_;
  const OrderTrace& trace_;
  int32_t begin_ = 0;
  std::span<int32_t> window_;
  std::vector<TaskSet> needs_;                    // By slot.
  std::unordered_map<int32_t, TaskSet> readers_;  // By storage.
};

}  // namespace

int64_t PeakOfOrder(const OrderProblem& problem, const std::vector<int32_t>& order) {
  return TraceOrder(problem, order).peak();
}

std::vector<int32_t> SearchOrder(const OrderProblem& problem) {
  // No sum of sizes can overflow once this one has not.
  std::accumulate(problem.storage_bytes.begin(), problem.storage_bytes.end(), int64_t{0},
                  CheckedAdd);
  std::vector<int32_t> best(problem.tasks.size());
  std::iota(best.begin(), best.end(), 0);
  int64_t best_peak = PeakOfOrder(problem, best);
  std::vector<int32_t> order = DepthFirstOrder(problem);
  if (PeakOfOrder(problem, order) >= best_peak) order = best;
  for (int64_t work = kOrderWork; best_peak > 0; work -= 4 * std::ssize(order)) {
    const OrderTrace trace = TraceOrder(problem, order);
    if (trace.peak() < best_peak) {
      best = order;
      best_peak = trace.peak();
    }
    if (!WindowSearch(problem, trace, order).Improve(work)) break;
  }
  return best;
}

}  // namespace lamina
