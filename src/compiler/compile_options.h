#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/cost/measured_times.h"
#include "compiler/passes/state/decoder_plan.h"
#include "lamina/compiler.h"
#include "program/format/program_file.h"

namespace lamina {

// The largest 2-D image of a GPU. The default is what every full OpenCL 1.2 device offers.
struct ImageLimits {
  int64_t width = 8192;
  int64_t height = 8192;
};

// A kernel that a layer must use.
struct KernelOverride {
  std::string variant;  // Its id.
  KernelParameters parameters;
};

struct CompileOptions {
  // What the runtime that will load the program has.
  std::shared_ptr<const Registry> registry = BuiltInRegistry();
  int newest_format = kProgramFormatVersion;

  Processor processor = Processor::Native();
  DeviceKind device = DeviceKind::kCpu;
  bool half_textures = false;
  ImageLimits image_limits;
  // Unset: the graph executor if the model turns out static, else the VM.
  std::optional<ExecutorKind> executor;
  std::map<std::string, Shape> shapes;  // By input name. They are compiled in.
  // Inputs with defaults that are to remain inputs, besides those that `shapes` names.
  std::vector<std::string> fed_defaults;
  int threads = 1;
  std::optional<int64_t> memory_budget_bytes;  // For the arena.
  std::optional<int64_t> total_memory_bytes;
  bool prefers_size = false;
  // Off, every ONNX tensor that depends on an input is the output of some call.
  bool fuse = true;
  // The same calls and tensors, under the same ids, but with reference kernels and plain weights.
  bool reference_kernels = false;

  MeasuredTimes measured_times;                            // They replace the estimates.
  std::map<std::string, KernelOverride> kernel_overrides;  // By layer id.
  bool packed_sizes_only = false;                          // As PackWeights takes it.
  std::optional<DecoderPlan> decoder;
  // For the options that need no settling. It has no machine.
  BuildOptions asked{.machine = Machine(nullptr)};
};

}  // namespace lamina
