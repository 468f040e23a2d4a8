// The reports that come from running a module.

#include <algorithm>

#include "api/plans.h"
#include "api/report_context.h"
#include "api/seeded_inputs.h"
#include "lamina/report.h"
#include "program/state.h"
#include "report/memory/memory_report.h"
#include "report/report.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

// Of one run's inputs and outputs. A copy runs, so that the module's stream does not advance.
int64_t MeasureIoBytes(Module& module) {
  Module spare = module.impl().Clone(module.program());
  spare.Run();
  int64_t bytes = -2 * StateBytes(spare.impl().def());  // It is both an input and an output.
  for (int i = 0; i < std::ssize(spare.program().outputs()); ++i)
    bytes += spare.impl().output(i).size_bytes();
  for (const Tensor& input : spare.impl().inputs().at_frame(0)) bytes += input.size_bytes();
  return bytes;
}

bool HasOpenPorts(const Program& program) {
  const auto is_open = [](const PortInfo& port) { return !port.shape.is_static(); };
  return std::any_of(program.inputs().begin(), program.inputs().end(), is_open) ||
         std::any_of(program.outputs().begin(), program.outputs().end(), is_open);
}

}  // namespace

ReportContext ContextOf(Module& module) {
  Backend& machine = module.impl().options().machine.backend();
  const bool uses_gpu = module.impl().def().device != DeviceKind::kCpu;
  ReportContext context{module.program().name(), uses_gpu ? machine.InfoWithGpu() : machine.info()};
  DescribeSeededInputs(module, context.notes, context.warnings);
  const ModelInputs& inputs = module.impl().inputs();
  DescribeAssumptions(inputs.AssumedOptions(), context.notes);
  const ShapesByInput assumed = inputs.assumed_shapes();
  const std::vector<Shape> shapes = inputs.ShapesOfRun({});
  for (size_t i = 0; i < shapes.size(); ++i) {
    const std::string& name = module.program().inputs()[i].name;
    context.input_shapes.push_back(name + "=" + shapes[i].ToString());
    if (assumed.contains(name)) context.assumed_shapes.push_back(context.input_shapes.back());
  }
  return context;
}

Report Profile(Module& module, const ProfileOptions& options) {
  Module::Impl& impl = module.impl();
  const ProfileSamples samples = impl.Profile(options);
  const ProgramDef ran = samples.executor == ExecutorKind::kGraph
                             ? WithPlanFor(impl.def(), impl.options().threads)
                             : impl.def();
  ProfileReport report = MakeProfileReport(ran, samples, options, ContextOf(module));
  if (HasOpenPorts(module.program()) && !impl.def().vm_plan) {
    report.io_bytes = MeasureIoBytes(module);
  }
  return Report::Of(std::move(report));
}

Report Bench(Module& module, const BenchOptions& options) {
  const BenchSamples samples = module.impl().Benchmark(options);
  return Report::Of(MakeBenchReport(samples, options, ContextOf(module)));
}

Report MeasuredMemory(Module& module) {
  Module::Impl& impl = module.impl();
  if (impl.options().executor == "graph" || impl.def().vm_plan)
    return PlannedMemory(impl.program(), impl.options().threads);
  const ProfileOptions options{.runs = module.sequence_length()};
  const ProfileSamples samples = impl.Profile(options);
  MemoryReport report = ReportMeasuredMemory(impl.def(), samples, MeasureIoBytes(module));
  DescribeSeededInputs(module, report.notes, report.warnings);
  DescribeAssumptions(module.impl().inputs().AssumedOptions(), report.notes);
  // With no plan to draw, the page is that of the profile, which plots live bytes over the run.
  report.profile = MakeProfileReport(impl.def(), samples, options, ContextOf(module));
  return Report::Of(std::move(report));
}

}  // namespace lamina
