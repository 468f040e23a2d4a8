#include "kernels/cpu/matmul/partition.h"

namespace lamina::cpu {

int UsefulThreads(double multiply_adds, int threads, Target target) {
  // With less work than this, moving operands between cores eats the gain.
  constexpr double kLeastNsPerThread = 6500;
  const double least_per_thread = kLeastNsPerThread / MultiplyAddNs(1, target);
  return static_cast<int>(std::clamp<double>(multiply_adds / least_per_thread, 1, threads));
}

int UsefulThreads(double multiply_adds, int threads) {
  return threads == 1 ? 1 : UsefulThreads(multiply_adds, threads, HostIsas().front());
}

bool SplitsColumns(int64_t rows, int64_t columns, int threads) {
  // With this many rows each, threads hide the time that all of B takes to arrive.
  constexpr int64_t kAmpleRows = 48;
  return columns >= 2 * kPanelColumns * threads && columns > rows && rows < kAmpleRows * threads;
}

int64_t ColumnGrain(int64_t columns, int64_t parts) {
  constexpr int64_t kWidestTile = 4 * kPanelColumns;
  return columns % (kWidestTile * parts) == 0 ? kWidestTile : kPanelColumns;
}

void MultiplyInParallel(Multiplier multiply, const Gemm& gemm, ThreadPool& pool) {
  const int64_t columns = gemm.layout.columns;
  // With few rows, loading the weights takes longer than multiplying by them.
  const double work = std::max<double>(gemm.rows, 6) * gemm.layout.floats();
  const int threads = UsefulThreads(work, pool.threads());
  if (threads == 1) return multiply(gemm);

  if (SplitsColumns(gemm.rows, columns, threads)) {
    pool.ParallelFor(threads, [&](int64_t task, int worker) {
      const Span span = EvenPart(columns, threads, task, ColumnGrain(columns, threads));
      Gemm part = ForWorker(gemm, worker);
      part.column_begin = span.begin;
      part.column_end = span.end;
      multiply(part);
    });
    return;
  }
  // Long products are cut finer, so that a thread that is held up can be helped.
  const int64_t tasks = threads * std::clamp<int64_t>(gemm.rows / (threads * 192), 1, 8);
  pool.ParallelFor(tasks, [&](int64_t task, int worker) {
    const Span span = EvenPart(gemm.rows, tasks, task);
    if (span.size() == 0) return;
    Gemm part = ForWorker(gemm, worker);
    part.rows = span.size();
    part.a += span.begin * gemm.a_pitch;
    part.c += span.begin * gemm.c_pitch;
    if (part.residual != nullptr) part.residual += span.begin * gemm.residual_pitch;
    multiply(part);
  });
}

}  // namespace lamina::cpu
