#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/thread_pool.h"
#include "graph/graph.h"
#include "kernels/registry.h"
#include "lamina/compiler.h"

namespace lamina::fit {

using Tensors = std::map<std::string, Tensor>;

// This machine, which calibrates and judges error wherever the program is to run.
class Host {
 public:
  Host(std::shared_ptr<const Registry> operators, Control control);

  Program Build(std::unique_ptr<Model> model, BuildOptions options) const;
  // `options` with all that belongs to the device left out: only the model's ports remain.
  static BuildOptions PortsOnly(const BuildOptions& options);
  Module Load(const Program& program, int threads = 0) const;

  // Also ends the work if the user has interrupted it.
  void Progress(std::string_view what, int64_t done = 0, int64_t total = 0) const;
  const Control& control() const { return control_; }
  ThreadPool& pool() { return pool_; }

 private:
  std::shared_ptr<const Registry> operators_;
  Control control_;
  ThreadPool pool_;
};

// Sets those of `values` that the module has as inputs.
void SetInputs(Module& module, const Tensors& values);

}  // namespace lamina::fit
