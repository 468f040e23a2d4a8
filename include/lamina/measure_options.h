#pragma once

#include <cstdint>

namespace lamina {

// Whole-model timing. The names and meanings are those of TVM's `benchmark`.
struct BenchOptions {
  int64_t repeat = 10;       // Samples to take.
  int64_t number = 10;       // Runs in one timed span. A sample is the span divided by this.
  double min_repeat_ms = 0;  // A shorter span is dropped, and taken again with a larger `number`.
  int64_t limit_zero_time_iterations = 100;  // Spans of 0 ns after which a sample is accepted.
  double cooldown_interval_ms = 0;           // An untimed sleep after a sample.
  int64_t repeats_to_cooldown = 1;           // With value k, after samples 0, k, 2k and so on.
  bool end_to_end = false;  // Also times copying inputs in, and outputs out to new tensors.
  // Starts a run this often. Each of the `repeat` x `number` runs is then a sample of its own.
  double period_ms = 0;
};

// Layer-by-layer timing.
struct ProfileOptions {
  int64_t runs = 0;           // Profiled runs. 0: as many as fit in about two seconds.
  double period_ms = 0;       // Starts a run this often.
  bool counters = false;      // Counts perf events, in further runs that are not timed.
  bool instructions = false;  // Times every instruction of the VM, which GroupBy needs.

  // Repeats each kernel alone, with warm caches, `number` times for each of the `runs` samples, or
  // more often until the repeats have lasted `min_repeat_ms`.
  bool isolated = false;
  int64_t number = 10;
  double min_repeat_ms = 0;
};

}  // namespace lamina
