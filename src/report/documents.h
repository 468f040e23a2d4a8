#pragma once

// The reports as plain data. Each holds all that its formats show, so that one read back from
// JSON renders like the original.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/provenance.h"
#include "measure/machine.h"
#include "measure/samples.h"

namespace lamina {

inline constexpr int kReportSchema = 1;

// What the caller knows about a measurement, and the samples do not.
struct ReportContext {
  std::string model;
  MachineInfo machine;
  std::vector<std::string> notes;     // Such as which inputs were made up.
  std::vector<std::string> warnings;  // The audit adds its own.
};

// A series of times, summed up.
struct Summary {
  double mean_us = 0;
  double median_us = 0;
  double min_us = 0;
  double max_us = 0;
  double std_us = 0;
  double p10_us = 0;
  double p90_us = 0;
  double p99_us = 0;
  double ci95_us = 0;  // Half the width of the mean's 95% confidence interval.
};

// What benchmarks and profiles both say about how they were taken.
struct Setting {
  ReportContext context;
  std::string version;  // Lamina's.
  int threads = 1;
  std::vector<int32_t> pinned_cores;
  double period_ms = 0;
  int64_t missed_deadlines = 0;
  double off_core_percent = 0;  // Of the time, the calling thread waited for a core.
  Summary calibration;
  Summary load_calibration;
};

struct BenchReport {
  Setting setting;
  int64_t number = 1;
  bool end_to_end = false;
  Summary time;
  std::vector<double> samples_us;
};

// A kernel call, or a group of them. Counts and times are for one inference.
struct ProfileRow {
  std::string name;
  std::string op;  // Of the main layer.
  std::string kernel;
  std::string device;
  std::string compute_dtype;
  std::string function;
  std::vector<std::string> layers;
  std::vector<std::string> shared_layers;
  std::string cause;
  std::vector<int64_t> output_shape;  // In the ONNX layout.
  std::string output_dtype;           // Empty when there is no one output to show.

  double calls = 0;
  double time_us = 0;           // Mean self time.
  std::optional<Summary> time;  // Missing for a group of rows that were read from a file.
  std::optional<double> inclusive_us;
  std::optional<double> device_time_us;
  std::optional<double> queued_us;

  int64_t workspace_bytes = 0;
  int64_t io_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t live_bytes = 0;

  double flops = 0;
  double moved_bytes = 0;
  // The least times that the measured ceilings allow. All are 0 where there is no ceiling.
  double compute_floor_us = 0;
  double memory_floor_us = 0;
  double floor_us = 0;  // The larger of the two; for a group, the sum of that over its kernels.
  std::array<double, kCounterCount> counters{};

  std::vector<float> samples_us;  // One for each run. Files do not keep these.
};

// A buffer of the arena, alive on steps [lower, upper).
struct PlannedBuffer {
  std::string name;
  int64_t lower = 0;
  int64_t upper = 0;
  int64_t size_bytes = 0;
  int64_t offset_bytes = 0;
  bool workspace = false;
};

struct ProfileReport {
  Setting setting;
  std::string executor;
  int64_t runs = 0;
  bool isolated = false;
  Summary total;
  Summary unprofiled;
  Summary on_core;  // All 0 unless one thread did all the work.
  double overhead_p10_us = 0;
  double probe_ns_per_call = 0;
  double probe_slowdown_percent = 0;  // The median over pairs of runs with and without the probe.
  double device_build_us = 0;

  std::vector<ProfileRow> kernels;  // In the program's order.
  std::vector<ProfileRow> functions;
  std::vector<ProfileRow> instructions;
  std::vector<RemovedLayer> removed_layers;

  bool has_counters = false;
  uint32_t counters_available = 0;  // A bit for each Counter.
  Ceilings ceilings;

  int64_t arena_bytes = 0;  // For the VM, its pool.
  int64_t peak_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t io_bytes = 0;
  int64_t texture_bytes = 0;
  std::vector<PlannedBuffer> buffers;  // Step i runs kernel i.

  std::vector<TimelineSpan> timeline;  // Ids are positions in `kernels` or `functions`.
  double timeline_us = 0;
  bool timeline_truncated = false;
};

}  // namespace lamina
