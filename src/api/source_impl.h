#pragma once

#include <mutex>

#include "base/file.h"
#include "graph/graph.h"
#include "import/onnx/import.h"
#include "lamina/compiler.h"
#include "report/inspect/inspect_report.h"

namespace lamina {

struct Source::Impl {
  // A graph for the compiler to consume.
  std::unique_ptr<Model> TakeGraph() const;
  // The graph's name, ports and unsupported operators, which need no compiling.
  InspectReport Survey() const;

  std::string path;  // Empty for bytes.
  SharedBytes file;
  std::optional<Program> program;  // If the source is compiled.

  // Asking for the inputs imports the model, and the first build should not have to do so again.
  mutable std::mutex mutex;
  mutable std::unique_ptr<Model> spare_graph;
  mutable UnsupportedLayers unsupported;  // In `spare_graph`.
};

// As Build, but every ONNX tensor that depends on an input is some call's output. A source that is
// already compiled stays as it is.
Program BuildUnfused(const Source& source, const BuildOptions& options);

}  // namespace lamina
