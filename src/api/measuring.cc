// The reports that come from running a module.

#include "api/plans.h"
#include "api/seeded_inputs.h"
#include "api/shared_report.h"
#include "report/memory_report.h"
#include "report/report.h"
#include "session/module_impl.h"

namespace lamina {
namespace {

ReportContext ContextOf(Module& module) {
  Backend& machine = module.impl().options().machine.backend();
  const bool uses_gpu = module.impl().def().device != DeviceKind::kCpu;
  ReportContext context{module.program().name(), uses_gpu ? machine.InfoWithGpu() : machine.info()};
  DescribeSeededInputs(module, context.notes, context.warnings);
  return context;
}

// Of one run's inputs and outputs.
int64_t MeasureIoBytes(Module& module) {
  module.Run();
  int64_t bytes = 0;
  for (const TensorView& output : module.impl().outputs()) bytes += output.size_bytes();
  for (const Tensor& input : module.impl().inputs().at_frame(0)) bytes += input.size_bytes();
  return bytes;
}

}  // namespace

Report Profile(Module& module, const ProfileOptions& options) {
  Module::Impl& impl = module.impl();
  const ProfileSamples samples = impl.Profile(options);
  const ProgramDef ran = samples.executor == ExecutorKind::kGraph
                             ? WithPlanFor(impl.def(), impl.options().threads)
                             : impl.def();
  return ShareAsReport(MakeProfileReport(ran, samples, options, ContextOf(module)));
}

Report Bench(Module& module, const BenchOptions& options) {
  const BenchSamples samples = module.impl().Benchmark(options);
  return ShareAsReport(MakeBenchReport(samples, options, ContextOf(module)));
}

Report MeasuredMemory(Module& module) {
  Module::Impl& impl = module.impl();
  if (impl.options().executor == "graph")
    return PlannedMemory(impl.program(), impl.options().threads);
  const ProfileOptions options{.runs = module.sequence_length()};
  const ProfileSamples samples = impl.Profile(options);
  Module spare = impl.Clone(impl.program());
  MemoryReport report = ReportMeasuredMemory(impl.def(), samples, MeasureIoBytes(spare));
  DescribeSeededInputs(module, report.notes, report.warnings);
  // With no plan to draw, the page is that of the profile, which plots live bytes over the run.
  return WithHtml(
      ShareAsReport(std::move(report)),
      ShareAsReport(MakeProfileReport(impl.def(), samples, options, ContextOf(module))));
}

}  // namespace lamina
