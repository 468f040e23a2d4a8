#pragma once

#include <string>
#include <vector>

#include "lamina/program.h"
#include "lamina/render_options.h"
#include "program/program.h"

namespace lamina {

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

struct InspectReport {
  std::string model;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::vector<Blocker> blockers;

  // The rest is empty for a model that does not compile.
  std::string target;
  std::string executor;
  int64_t layer_count = 0;
  std::vector<InspectedKernel> kernels;
  std::vector<RemovedLayer> removed_layers;
};

InspectReport InspectProgram(const Program& program);

std::string Render(const InspectReport& report, const RenderOptions& options);  // Table, JSON.

}  // namespace lamina
