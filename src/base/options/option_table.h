#pragma once

// Every build, module, bench and profile option. The command's flags and help, Python's keyword
// arguments, range checks and the messages to an agent all follow from these rows.

#include <tuple>

#include "base/limits.h"
#include "base/options/option_row.h"
#include "base/thread_pool.h"
#include "lamina/compiler.h"

namespace lamina {

inline constexpr double kLongestWaitMs = 3.6e6;
inline constexpr double kMostBenchSamples = 1e7;
inline constexpr double kMostRunsPerSpan = 1e9;

inline constexpr OptionInfo kThreadsOption{
    .name = "threads",
    .value = "N",
    .help = "Threads to plan for and run on (default: as many as can run)",
    .least = 1,
    .most = kMaxThreads,
    .too_large = ErrorKind::kInvalid};

inline constexpr OptionInfo kExecutorOption{
    .name = "executor",
    .value = "graph|vm",
    .help = "With vm, shapes stay open (default: graph where it can)"};

inline constexpr OptionInfo kCoresOption{
    .name = "cores", .value = "LIST", .help = "Pin the threads to these cores, such as 4-7"};

inline constexpr OptionInfo kPeriodOption{.name = "period_ms",
                                          .value = "N",
                                          .help = "Start a run every N ms, as a live stream would",
                                          .most = kLongestWaitMs};

// The compiler finds these in CompileOptions::asked.
template <>
struct OptionTable<BuildOptions> {
  static constexpr std::tuple kRows{
      OptionRow{&BuildOptions::threads, kThreadsOption},
      OptionRow{&BuildOptions::cores, kCoresOption},
      OptionRow{&BuildOptions::tune,
                {.name = "tune", .help = "Choose kernels by timing them on the machine"}},
      OptionRow{&BuildOptions::memory_budget_bytes,
                {.name = "memory_budget",
                 .value = kSizeValue,
                 .help = "The largest arena allowed, such as 1.5MiB"}},
      OptionRow{&BuildOptions::total_memory_bytes,
                {.name = "total_memory",
                 .value = kSizeValue,
                 .help = "The most memory allowed in all: weights, arena, inputs and outputs"}},
      OptionRow{&BuildOptions::prefer,
                {.name = "prefer",
                 .value = "speed|size",
                 .help = "With size, weights never outgrow the model's own (default: speed)"}},
      OptionRow{&BuildOptions::executor, kExecutorOption},
      OptionRow{
          &BuildOptions::device,
          {.name = "device", .value = "cpu|opencl", .help = "Where kernels run (default: cpu)"}},
      OptionRow{&BuildOptions::float16_storage,
                {.name = "float16_storage",
                 .help = "Store textures as float16, with the device opencl",
                 .flag = "float16"}},
      OptionRow{&BuildOptions::target,
                {.name = "target",
                 .value = "NAME",
                 .help = "native (the default), x86-64-v3, x86-64-v4, aarch64 or generic"}},
      OptionRow{&BuildOptions::shapes,
                {.name = "shapes",
                 .value = "NAME=1x3x224x224",
                 .help = "The shape of an input that the model leaves open",
                 .flag = "shape",
                 .is_plain_flag = false}},
      OptionRow{
          &BuildOptions::exact,
          {.name = "exact", .help = "Leave out every optimisation that is not exact to rounding"}},
      OptionRow{&BuildOptions::dims,
                {.name = "dims",
                 .value = "NAME=LO..HI",
                 .help = "A size, or a range of sizes, for every input dimension with that name",
                 .flag = "dim",
                 .is_plain_flag = false}},
      OptionRow{&BuildOptions::carry,
                {.name = "carry",
                 .value = "OUTPUT=INPUT|auto",
                 .help = "Keep an output as state, which is the next run's input",
                 .is_plain_flag = false}},
      OptionRow{&BuildOptions::outputs,
                {.name = "outputs",
                 .value = "A,B",
                 .help = "Make these tensors the outputs, and drop what they do not need",
                 .is_plain_flag = false}},
      OptionRow{&BuildOptions::constants,
                {.name = "constants",
                 .value = "NAME=VALUE",
                 .help = "Compile an input in, with this value",
                 .flag = "constant",
                 .is_plain_flag = false}},
      OptionRow{&BuildOptions::precision,
                {.name = "precision",
                 .value = "float32|bfloat16|float16",
                 .help = "What products and convolutions may round to (default: float32)"}},
      OptionRow{&BuildOptions::context,
                {.name = "context",
                 .value = "N",
                 .help = "For a decoder: the most tokens that its cache is planned for",
                 .least = 1,
                 .most = limits::kMaxContext}},
      OptionRow{&BuildOptions::cache_type,
                {.name = "cache_type",
                 .value = "TYPE",
                 .help = "For a decoder: store the cache as float32, float16 or int8"}},
      OptionRow{&BuildOptions::all_logits,
                {.name = "all_logits",
                 .help = "For a decoder: compute the logits of every position, not only the last"}},
      OptionRow{&BuildOptions::signature,
                {.name = "signature",
                 .value = "KEY",
                 .help = "The signature of a TFLite model to run (default: its first subgraph)"}},
  };
};

inline constexpr auto kTimeoutOf = [](auto& options) -> auto& {
  return options.control.timeout_seconds;
};

// The three tables below are also the order of fields in the messages to an agent, so a new row
// goes at the end.

// A session finds the rows after the first kHostRows in SessionOptions::asked.
template <>
struct OptionTable<ModuleOptions> {
  static constexpr size_t kHostRows = 4;  // The host settles these before it loads a program.
  static constexpr std::tuple kRows{
      OptionRow{&ModuleOptions::executor, kExecutorOption},
      OptionRow{&ModuleOptions::threads, kThreadsOption},
      OptionRow{&ModuleOptions::cores, kCoresOption},
      OptionRow{kTimeoutOf,
                {.name = "timeout",
                 .value = "SECONDS",
                 .help = "Give up on a run or measurement after this long",
                 .least = -kUnbounded}},
  };
};

template <>
struct OptionTable<BenchOptions> {
  static constexpr std::tuple kRows{
      OptionRow{&BenchOptions::repeat,
                {.name = "repeat",
                 .value = "N",
                 .help = "Samples to take (default: 10)",
                 .least = 1,
                 .most = kMostBenchSamples}},
      OptionRow{&BenchOptions::number,
                {.name = "number",
                 .value = "N",
                 .help = "Runs timed together for one sample (default: 10)",
                 .least = 1,
                 .most = kMostRunsPerSpan}},
      OptionRow{&BenchOptions::min_repeat_ms,
                {.name = "min_repeat_ms",
                 .value = "N",
                 .help = "Time more runs together, until a sample lasts this long",
                 .most = kLongestWaitMs}},
      OptionRow{&BenchOptions::limit_zero_time_iterations,
                {.name = "limit_zero_time_iterations",
                 .value = "N",
                 .help = "Accept a sample after N spans of 0 ns",
                 .most = 1e6}},
      OptionRow{&BenchOptions::cooldown_interval_ms,
                {.name = "cooldown_interval_ms",
                 .value = "N",
                 .help = "Sleep this long after a sample",
                 .most = kLongestWaitMs}},
      OptionRow{&BenchOptions::repeats_to_cooldown,
                {.name = "repeats_to_cooldown",
                 .value = "N",
                 .help = "Sleep only after every Nth sample",
                 .least = 1,
                 .most = kMostBenchSamples}},
      OptionRow{
          &BenchOptions::end_to_end,
          {.name = "end_to_end", .help = "Also time copying the inputs in and the outputs out"}},
      OptionRow{&BenchOptions::period_ms, kPeriodOption},
  };
};

template <>
struct OptionTable<ProfileOptions> {
  static constexpr std::tuple kRows{
      OptionRow{&ProfileOptions::runs,
                {.name = "runs",
                 .value = "N",
                 .help = "Runs to profile (default: about two seconds' worth)",
                 .least = 1,
                 .most = 1e6}},
      OptionRow{&ProfileOptions::period_ms, kPeriodOption},
      OptionRow{&ProfileOptions::counters,
                {.name = "counters",
                 .help = "Add cycles, instructions, cache misses and other perf events"}},
      OptionRow{&ProfileOptions::instructions,
                {.name = "instructions",
                 .help = "Time every instruction of the VM, which rows by instruction need",
                 .is_plain_flag = false}},
      OptionRow{&ProfileOptions::isolated,
                {.name = "isolated", .help = "Repeat each kernel alone, with warm caches"}},
      OptionRow{&ProfileOptions::number,
                {.name = "number",
                 .value = "N",
                 .help = "Repeats of an isolated kernel for one sample (default: 10)",
                 .least = 1,
                 .most = 1e7}},
      OptionRow{&ProfileOptions::min_repeat_ms,
                {.name = "min_repeat_ms",
                 .value = "N",
                 .help = "Repeat an isolated kernel until a sample lasts this long",
                 .most = kLongestWaitMs}},
  };
};

}  // namespace lamina
