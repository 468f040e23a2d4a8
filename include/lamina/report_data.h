#pragma once

// What each kind of Report holds. The manual describes the fields with the JSON that stores them.
// Later releases add fields, so set them by name and never by position.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/decoding.h"
#include "lamina/program.h"
#include "lamina/summary.h"
#include "lamina/total_memory.h"

namespace lamina {

// How a benchmark or a profile was taken.
struct Setting {
  struct Core {
    int32_t id = 0;
    int32_t capacity = 0;  // Only for comparing cores. 0: not known.
  };

  struct Machine {
    std::string cpu;
    std::string system;
    std::string target = "generic";
    std::vector<Core> cores;  // Those that the process could use.
    double quota_cores = 0;   // 0: no quota.
    int64_t memory_bytes = 0;
    std::vector<std::string> devices;
  };

  std::string model;
  Machine machine;
  std::vector<std::string> notes;  // Such as which inputs were made up.
  std::vector<std::string> warnings;
  std::string version;  // Lamina's.
  int threads = 1;
  std::vector<int32_t> pinned_cores;
  double period_ms = 0;
  int64_t missed_deadlines = 0;
  double off_core_percent = 0;  // Of the time, the calling thread waited for a core.
  Summary calibration;
  Summary load_calibration;
  std::vector<std::string> input_shapes;    // Each as "NAME=1x3x224x224".
  std::vector<std::string> assumed_shapes;  // Those of them that Lamina chose.
  std::optional<double> max_latency_us;     // From CheckLatency.
};

struct BenchReport {
  static constexpr std::string_view kKind = "bench";

  Setting setting;
  int64_t number = 1;  // Runs in each sample.
  bool end_to_end = false;
  Summary time;
  std::vector<double> samples_us;
  std::optional<DecodingTimes> decoding;  // For a decoder, whose runs are whole generations.
};

// What the length of a decoder's context costs.
struct ContextUse {
  struct Point {
    int64_t context = 0;
    int64_t total_bytes = 0;         // With a cache of that length, and the same arena.
    std::optional<double> token_us;  // Of the token that fills it, if that was measured.
  };

  int64_t context = 0;
  int64_t cache_bytes_per_token = 0;
  std::optional<int64_t> longest_context;  // That fits the total budget, if there is one.
  std::vector<Point> points;               // By rising length.
};

// A layer of the model that no kernel computes.
struct AbsentLayer {
  std::string name;
  std::string reason;
};

// A buffer of the arena, alive on steps [lower, upper).
struct PlannedBuffer {
  std::string name;
  int64_t lower = 0;
  int64_t upper = 0;
  int64_t size_bytes = 0;
  int64_t offset_bytes = 0;
  bool workspace = false;
  std::vector<std::string> tensors;  // Those that share it. Only a memory report lists them.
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
  std::map<std::string, double> counters;  // Such as "cycles". Those that were counted.

  std::vector<float> samples_us;  // One for each run. Files do not keep these.

  std::string scope;  // The main layer's module and operation, if its name does not give them.
  std::string phase;  // For a decoder: "prefill", the whole prompt, or "decode", one token.
};

// Something that a user could change, with an estimate of what that would save in one inference.
struct Finding {
  // "reference_kernel", "below_roof", "declined", "wide_weights", "grown_weights" or "peak_tensor".
  std::string kind;
  std::vector<std::string> layers;
  std::string text;
  double saves_us = 0;
  int64_t saves_bytes = 0;
};

struct ProfileReport : TotalMemory {
  static constexpr std::string_view kKind = "profile";

  struct Bandwidth {
    int64_t working_set_bytes = 0;
    double bytes_per_us = 0;
  };

  // The best that the profile's threads could do together.
  struct Ceilings {
    double float_ops_per_us = 0;
    double int8_ops_per_us = 0;
    std::vector<Bandwidth> bandwidth;  // By rising size.
  };

  // A stretch of one real run. The last three kinds are on the GPU.
  struct Span {
    enum class Kind : uint8_t { kCall, kFunction, kDeviceKernel, kUpload, kDownload };

    Kind kind = Kind::kCall;
    int32_t row = 0;  // A position in `functions` for a function, and otherwise in `kernels`.
    double start_us = 0;
    double duration_us = 0;
    int64_t live_bytes = 0;
  };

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
  std::vector<AbsentLayer> removed_layers;
  std::vector<Finding> findings;  // The largest saving first.

  bool has_counters = false;  // They were asked for, even if the machine has none.
  Ceilings ceilings;

  int64_t peak_bytes = 0;
  std::vector<PlannedBuffer> buffers;  // Step i runs kernel i.

  std::vector<Span> timeline;
  double timeline_us = 0;
  bool timeline_truncated = false;

  // The rest is for decoders. The totals above are then the sums of the phases'.
  struct Phase {
    std::string name;
    int64_t runs = 0;
    Summary total;
    Summary unprofiled;
  };

  std::optional<DecodingTimes> decoding;
  std::vector<Phase> phases;
  std::optional<ContextUse> context_use;
  double token_bytes = 0;         // The least that one token reads and writes.
  double token_bytes_per_us = 0;  // The bandwidth that was measured on that much memory.
};

// The bytes behind one kernel call, or behind the whole model on one device.
struct MemoryRow {
  std::string name;
  std::string kernel;
  std::string device = "cpu";
  std::vector<std::string> layers;
  std::string output_shape;  // As in "1x3x224x224".
  int64_t workspace_bytes = 0;
  int64_t io_bytes = 0;
  int64_t constant_bytes = 0;
  int64_t live_bytes = 0;
  int32_t step = -1;       // In the plan. When measured, 0 if it ran and -1 if not.
  int64_t strip_rows = 0;  // If it runs strip by strip.

  int64_t total_bytes() const;  // Its workspace, inputs, outputs and constants.
};

struct MemoryReport : TotalMemory {
  static constexpr std::string_view kKind = "memory";

  struct FunctionPeak {
    std::string name;
    int64_t live_bytes = 0;
  };

  // A tensor in a texture, alive on steps [lower, upper).
  struct Tenant {
    std::string name;
    int64_t lower = 0;
    int64_t upper = 0;
    int64_t width = 0;  // In texels, as it lies there.
    int64_t height = 0;
    int64_t unfolded_width = 0;
    int64_t unfolded_height = 0;
  };

  struct Texture {
    int64_t width = 0;
    int64_t height = 0;
    std::string dtype;
    std::string scope;
    std::vector<Tenant> tensors;
  };

  std::string model;
  bool measured = false;  // On the VM, rather than planned.
  int threads = 1;
  std::optional<int64_t> budget_bytes;
  int64_t lower_bound_bytes = 0;
  int64_t activation_texture_bytes = 0;  // All textures but the weights'.

  std::vector<MemoryRow> devices;  // The whole model on each device that it uses, the CPU first.
  std::vector<MemoryRow> calls;
  std::vector<FunctionPeak> function_peaks;  // The VM's.

  int32_t peak_call = -1;  // A position in `calls`, or -1.
  std::vector<std::string> peak_tensors;
  std::vector<int32_t> peak_buffers;  // Positions in `buffers`, the largest first.

  std::vector<PlannedBuffer> buffers;
  std::vector<Texture> textures;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  // The same calls with their operators and, if measured, their times, which the HTML page adds.
  // Files do not keep this.
  std::optional<ProfileReport> profile;

  std::optional<ContextUse> context_use;  // For a decoder.
};

enum class DiffVerdict : uint8_t { kSame, kSlower, kFaster };

// The rows of two profiles that compute the same source layers.
struct DiffGroup {
  enum class Kind : uint8_t { kMatched, kAdded, kRemoved, kConversion, kFloatFallback };

  struct Side {
    std::vector<std::string> rows;
    std::vector<std::string> kernels;
    double time_us = 0;
    double flops = 0;
    int64_t live_bytes = 0;
    int64_t workspace_bytes = 0;
    int64_t constant_bytes = 0;
  };

  std::string name;
  Kind kind = Kind::kMatched;
  std::vector<std::string> layers;
  Side before;
  Side after;
  DiffVerdict verdict = DiffVerdict::kSame;
};

struct DiffReport {
  static constexpr std::string_view kKind = "diff";

  struct Side {
    std::string model;
    double time_us = 0;
    int64_t peak_bytes = 0;
    int64_t arena_bytes = 0;
    int64_t constant_bytes = 0;
  };

  Side before;
  Side after;
  // Fractions: 0.25 is 25% slower.
  double machine_drift = 0;
  double change = 0;  // What is left of the measured change once drift is allowed for.
  double noise = 0;   // Changes smaller than this cannot be told from chance.
  DiffVerdict verdict = DiffVerdict::kSame;
  std::vector<DiffGroup> groups;  // Real changes first, the largest of them first.
  std::vector<std::string> warnings;
  std::optional<double> fail_above;
  std::vector<std::string> failures;  // Empty if the check passed, or none was asked for.
};

// One tensor that both sides of a comparison have.
struct CompareRow {
  struct Deviation {
    double max_error = 0;       // Infinite if only one side is finite, or the shapes differ.
    double relative_error = 0;  // That, over the largest expected value.
    double snr_db = 0;          // Infinite when there is no error.
  };

  std::string name;  // Of the kernel's row in a profile.
  std::string kernel;
  std::vector<std::string> layers;
  std::string tensor;
  bool departs = false;  // Its own error, or failing that its cumulative one, is too large.
  // Against the other side's answer on this side's inputs. A dump cannot give that.
  std::optional<Deviation> own;
  std::optional<Deviation> inherited;   // That answer against the other side's own run.
  std::optional<Deviation> cumulative;  // Each side on its own run.
};

struct CompareReport {
  static constexpr std::string_view kKind = "compare";

  struct NonFinite {
    std::string layer;
    std::string tensor;
    double value = 0;
    int64_t frame = 0;
  };

  std::string model;
  std::string against;
  int64_t runs = 1;
  bool ranks_by_snr = false;  // Only one side is quantised, so error is expected.
  std::optional<double> tolerance;
  std::vector<CompareRow> rows;  // In the order in which they are computed.
  std::optional<NonFinite> first_nonfinite;
  // The first model output with a NaN or infinity. It is "" where a file does not name it.
  std::optional<std::string> nonfinite_output;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// Something that keeps a model from compiling, or from having a memory plan.
struct Blocker {
  enum class Kind : uint8_t { kUnsupported, kOpenShape, kControlFlow, kRunTimeShape };

  Kind kind = Kind::kUnsupported;
  std::string reason;
  std::vector<std::string> layers;
};

struct InspectedKernel {
  std::string name;
  std::string op;
  std::string kernel;
  std::string device;
  std::string function;
  std::string output_dtype;
  std::string output_shape;
  std::vector<std::string> layers;
};

// An optimisation whose pattern is in the model, but which was not made.
struct DeclinedOptimization {
  std::string layer;
  std::string rewrite;
  std::string reason;
};

struct InspectReport {
  static constexpr std::string_view kKind = "inspect";

  std::string model;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::vector<Blocker> blockers;
  std::string failure;  // Why the model does not compile.

  // The rest is empty for a model that does not compile.
  std::string target;
  std::string executor;
  int64_t layer_count = 0;
  std::vector<InspectedKernel> kernels;
  std::vector<AbsentLayer> removed_layers;
  std::vector<DeclinedOptimization> declined;
};

// What PlanBuffers made of a table.
struct PlanReport {
  static constexpr std::string_view kKind = "plan";

  bool fits = true;  // In the capacity, if one was given. The offsets are valid either way.
  int64_t height_bytes = 0;
  int64_t lower_bound_bytes = 0;
  std::string summary;                 // One line for people, which states the verdict.
  std::vector<PlannedBuffer> buffers;  // In the table's order.
  std::string csv;                     // The table with its offsets, alignments and gaps.
};

// What a model computed.
struct RunReport {
  static constexpr std::string_view kKind = "run";

  // One of the largest elements of one item of a batch, in one run.
  struct Ranked {
    int64_t sample = 0;  // Counts the items of all runs.
    int64_t index = 0;   // Among the item's elements.
    double value = 0;
  };

  struct Output {
    std::string name;
    DType dtype = DType::kUndefined;
    Shape shape;
    // Over the finite elements. With none, these three are NaN and `argmax` is -1.
    double min = 0;
    double max = 0;
    double mean = 0;
    int64_t argmax = -1;
    int64_t nonfinite_count = 0;
    std::string preview;      // The first few elements.
    std::string file;         // Where it was written, if anywhere.
    std::vector<Ranked> top;  // By sample, and then the largest first.
  };

  std::string model;
  int64_t runs = 1;
  std::vector<Output> outputs;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

}  // namespace lamina
