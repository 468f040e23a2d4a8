#pragma once

#include <cstdint>

#include "base/placement.h"
#include "base/thread_pool.h"
#include "kernels/cpu/matmul/gemm.h"
#include "kernels/estimates.h"

namespace lamina::cpu {

// The part [begin, end) of some axis.
struct Span {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// Part `index` of `count` nearly equal parts of [0, size), cut at multiples of `grain`.
inline Span EvenPart(int64_t size, int64_t count, int64_t index, int64_t grain = 1) {
  if (count == 1) return {0, size};
  const int64_t grains = CeilDiv(size, grain);
  const auto cut = [&](int64_t part) {
    return std::min(size, (grains / count * part + std::min(part, grains % count)) * grain);
  };
  return {cut(index), cut(index + 1)};
}

inline Span EvenPart(Span whole, int64_t count, int64_t index) {
  const Span part = EvenPart(whole.size(), count, index);
  return {whole.begin + part.begin, whole.begin + part.end};
}

// Splits the innermost coordinate, which has `radix` values, off a task's number.
inline int64_t TakeDigit(int64_t& task, int64_t radix) {
  if (radix == 1) return 0;
  const int64_t digit = task % radix;
  task /= radix;
  return digit;
}

// How many of `threads` are worth using for this many multiply-adds.
int UsefulThreads(double multiply_adds, int threads, Target target);
// The same on this machine, so nothing that a program stores may depend on it.
int UsefulThreads(double multiply_adds, int threads);

// ParallelFor, unless only one thread is useful: then every task runs here, as worker 0.
inline void RunTasks(ThreadPool& pool, int useful_threads, int64_t tasks, ThreadPool::Body body) {
  if (useful_threads > 1) return pool.ParallelFor(tasks, body);
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

// Whether threads had better divide the columns of a product than its rows. Each then reads only
// its share of B, but all of A, much of which lies in the caches of the others.
bool SplitsColumns(int64_t rows, int64_t columns, int threads);

// Columns are divided in multiples of this, so that the widest tile stays full where it can.
int64_t ColumnGrain(int64_t columns, int64_t parts);

// The same product, with that worker's own room to widen or round in.
inline Gemm ForWorker(Gemm gemm, int worker) {
  if (gemm.widened != nullptr) gemm.widened += worker * gemm.layout.widened_floats();
  gemm.a_copy.room += worker * gemm.a_copy.floats_per_thread;
  return gemm;
}

// Runs a product whose rows are all in one line, on as many threads as it can keep busy.
using Multiplier = decltype(GemmRoutines::multiply);
void MultiplyInParallel(Multiplier multiply, const Gemm& gemm, ThreadPool& pool);
inline void MultiplyInParallel(const GemmRoutines& routines, const Gemm& gemm, ThreadPool& pool) {
  MultiplyInParallel(routines.multiply, gemm, pool);
}

}  // namespace lamina::cpu
