#pragma once

// What measuring yields: plain numbers with no statistics, names or formatting, which an agent
// can send to the host as they are.

#include <array>
#include <cstdint>
#include <vector>

#include "base/placement.h"
#include "lamina/tensor.h"

namespace lamina {

// What the machine did to a measurement.
struct Conditions {
  int32_t threads = 1;
  std::vector<int32_t> pinned_cores;  // Empty unless pinned.
  double elapsed_us = 0;
  double throttled_us = 0;       // Held back by the cgroup's CPU quota.
  double waited_us = 0;          // The calling thread was ready, but had no core.
  int64_t thermal_events = 0;    // Times that the CPU was slowed for heat.
  int64_t missed_deadlines = 0;  // Paced runs that took longer than the period.
  // The times of two fixed loops, one of arithmetic and one of loads, taken often between runs.
  std::vector<float> calibration_us;
  std::vector<float> load_calibration_us;
};

struct BenchSamples {
  int64_t number = 1;              // As finally used.
  std::vector<double> samples_us;  // For one run.
  Conditions conditions;
};

enum class Counter : uint8_t {
  kCycles = 0,
  kInstructions = 1,
  kCacheMisses = 2,
  kPageFaults = 3,
  kContextSwitches = 4,
};
inline constexpr int kCounterCount = 5;

// One call of the program. Shapes and sizes are the largest seen; the rest are means for one run.
struct CallSamples {
  int32_t call = 0;
  double calls = 0;   // Times that it ran.
  double strips = 0;  // Pieces that it ran in: `calls`, except inside a chain.
  double flops = 0;
  double moved_bytes = 0;  // The least that it must read and write.
  Shape output_shape;      // Of output 0, as stored.
  int64_t workspace_bytes = 0;
  int64_t io_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t live_bytes = 0;
  double device_us = 0;  // On the device's own clock, whatever the host did meanwhile.
  double queued_us = 0;  // Between being enqueued and starting.
  std::array<double, kCounterCount> counters{};
  std::vector<float> time_us;  // Self time in each profiled run.
};

struct FunctionSamples {
  int32_t function = 0;
  double calls = 0;
  double inclusive_us = 0;
  int64_t peak_bytes = 0;
  std::vector<float> self_us;  // In each profiled run, with the kernels that it calls itself.
};

struct OpcodeSamples {
  int32_t opcode = 0;
  double calls = 0;
  std::vector<float> time_us;  // In each profiled run.
};

enum class SpanKind : uint8_t {
  kCall = 0,
  kFunction = 1,
  kDeviceKernel = 2,
  kUpload = 3,
  kDownload = 4,
};

// A stretch of one real run, in microseconds from its start.
struct TimelineSpan {
  SpanKind kind = SpanKind::kCall;
  int32_t id = 0;  // The call, or the function.
  double start_us = 0;
  double duration_us = 0;
  int64_t live_bytes = 0;
};

struct BandwidthCeiling {
  int64_t working_set_bytes = 0;
  double bytes_per_us = 0;
};

// The best that the measurement's threads could do together.
struct Ceilings {
  double float_ops_per_us = 0;
  double int8_ops_per_us = 0;
  std::vector<BandwidthCeiling> bandwidth;  // By rising size.
};

struct ProfileSamples {
  ExecutorKind executor = ExecutorKind::kGraph;
  std::vector<double> total_us;       // Each profiled run, timed from outside.
  std::vector<double> unprofiled_us;  // The runs between those, which had no probe.
  // For each profiled run, the part of its time in which it had a core. Empty unless the calling
  // thread did all the work.
  std::vector<double> on_core_us;
  std::vector<CallSamples> calls;  // Those that ran, by rising id.
  std::vector<FunctionSamples> functions;
  std::vector<OpcodeSamples> opcodes;  // With ProfileOptions::instructions.

  std::vector<TimelineSpan> timeline;  // Of a run of typical length, by start.
  double timeline_us = 0;              // The length of that run.
  bool timeline_truncated = false;

  int64_t reserved_bytes = 0;  // The arena, or the VM's pool.
  int64_t peak_bytes = 0;
  double probe_ns_per_call = 0;
  double device_build_us = 0;       // Building the device's programs, before any run.
  uint32_t counters_available = 0;  // A bit for each Counter.
  Ceilings ceilings;
  Conditions conditions;
};

}  // namespace lamina
