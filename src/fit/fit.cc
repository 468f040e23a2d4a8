#include "lamina/fit.h"

#include "api/source_impl.h"
#include "base/stop_signal.h"
#include "fit/describe.h"
#include "import/onnx/export.h"

namespace lamina {

struct FitResult::Impl {
  void RequireFit() const {
    if (!report.failure().empty()) throw BudgetError(report.failure());
  }

  Report report;
  Program program;
  std::unique_ptr<Model> model;
};

bool FitResult::fits() const { return impl_->report.failure().empty(); }

const Report& FitResult::report() const { return impl_->report; }

const Program& FitResult::program() const {
  impl_->RequireFit();
  return impl_->program;
}

std::string FitResult::Onnx() const {
  impl_->RequireFit();
  return ExportOnnx(*impl_->model);
}

FitResult Fit(const Source& source, const FitOptions& options) {
  const Control& control = options.build.control;
  const StopSignal stop(0, control.interrupted);
  const StopScope polled(stop);
  fit::Host host(source.impl().registry, control);
  const fit::Problem problem = fit::PoseProblem(source, options, host);
  const std::optional<std::string> warning = fit::WarningOfFewSamples(problem);
  if (warning && control.warning) control.warning(*warning);

  fit::Workbench bench(source, problem, host);
  fit::Outcome outcome = fit::Search(problem, bench);
  Report report = Report::Of(fit::DescribeOutcome(problem, outcome, bench));
  return FitResult(std::make_shared<const FitResult::Impl>(FitResult::Impl{
      std::move(report), outcome.finished.program, std::move(outcome.finished.model)}));
}

}  // namespace lamina
