#pragma once

#include <mutex>

#include "api/source_files.h"
#include "graph/graph.h"
#include "import/onnx/import.h"
#include "lamina/compiler.h"
#include "report/inspect/inspect_report.h"

namespace lamina {

struct Source::Impl {
  // A source that is this graph. Its constants must not lie in a file.
  static Source OfGraph(std::unique_ptr<Model> model, std::shared_ptr<const Registry> operators);

  // A graph for the compiler to consume.
  std::unique_ptr<Model> TakeGraph() const;
  // The graph's name, ports and unsupported operators, which need no compiling.
  InspectReport Survey() const;
  const Model& SurveyedGraph() const;  // Hold `mutex` while it is in use.

  std::string path;  // Empty for bytes.
  SharedBytes file;
  std::string signature;
  // That file, and its external data.
  std::shared_ptr<SourceFiles> files = std::make_shared<SourceFiles>();
  std::shared_ptr<const Registry> registry;
  std::optional<Program> program;  // If the source is compiled.

  // The imported model. The first build takes it, so that a single build leaves no copy of the
  // weights behind. A source that is built again keeps it, and gives out clones.
  mutable std::mutex mutex;
  mutable std::unique_ptr<Model> graph;
  mutable bool was_built = false;
  mutable UnsupportedLayers unsupported;  // In `graph`.
};

// The source's graph after BindAndNormalize, with its own copy of the weights.
std::unique_ptr<Model> NormalizedGraph(const Source& source, const BuildOptions& options);

// As Build, but every ONNX tensor that depends on an input is some call's output. A source that is
// already compiled stays as it is.
Program BuildUnfused(const Source& source, const BuildOptions& options);

}  // namespace lamina
