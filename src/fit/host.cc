#include "fit/host.h"

#include "api/source_impl.h"
#include "base/stop_signal.h"

namespace lamina::fit {

Host::Host(std::shared_ptr<const Registry> operators, Control control)
    : operators_(std::move(operators)), control_(std::move(control)), pool_(Machine().threads()) {}

Program Host::Build(std::unique_ptr<Model> model, BuildOptions options) const {
  options.control = {.interrupted = control_.interrupted};
  if (options.tune) options.control.progress = control_.progress;
  return lamina::Build(Source::Impl::OfGraph(std::move(model), operators_), options);
}

BuildOptions Host::PortsOnly(const BuildOptions& options) {
  return {.executor = options.executor,
          .shapes = options.shapes,
          .assumed_shapes = options.assumed_shapes,
          .shape_ranges = options.shape_ranges,
          .carry = options.carry};
}

Module Host::Load(const Program& program, int threads) const {
  return Module(program, {.threads = threads, .control = {.interrupted = control_.interrupted}});
}

void Host::Progress(std::string_view what, int64_t done, int64_t total) const {
  PollStop();
  if (control_.progress) control_.progress(what, done, total);
}

void SetInputs(Module& module, const Tensors& values) {
  for (const PortInfo& input : module.program().inputs()) {
    const auto value = values.find(input.name);
    if (value != values.end()) module.SetInput(input.name, value->second);
  }
}

}  // namespace lamina::fit
