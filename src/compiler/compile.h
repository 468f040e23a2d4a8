#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "graph/graph.h"
#include "program/program.h"

namespace lamina {

// The largest 2-D image of a GPU. The default is what every full OpenCL 1.2 device offers.
struct ImageLimits {
  int64_t width = 8192;
  int64_t height = 8192;
};

struct CompileOptions {
  Target target = NativeTarget();
  DeviceKind device = DeviceKind::kCpu;
  bool half_textures = false;
  ImageLimits image_limits;
  // Unset: the graph executor if the model turns out static, else the VM.
  std::optional<ExecutorKind> executor;
  std::map<std::string, Shape> shapes;  // By input name. They are compiled in.
  int threads = 1;
  std::optional<int64_t> memory_budget_bytes;
  // Off, every ONNX tensor that depends on an input is the output of some call.
  bool fuse = true;
  // The same calls and tensors, under the same ids, but with reference kernels and plain weights.
  bool reference_kernels = false;
};

// The result still needs Verify.
ProgramDef Compile(std::unique_ptr<Model> model, const CompileOptions& options);

}  // namespace lamina
