#include "fit/search/workbench.h"

#include <algorithm>

#include "api/source_impl.h"
#include "base/error.h"
#include "base/options/option_spelling.h"
#include "compiler/memory/meet_budgets.h"
#include "fit/decoders.h"
#include "fit/error/calibration.h"
#include "fit/layers/prepare_model.h"
#include "session/program_impl.h"
#include "session/session.h"

namespace lamina::fit {
namespace {

constexpr int64_t kHeldBytes = 128 << 20;
constexpr double kSensitivityFlops = 1e12;

BuildOptions WithoutBudgets(BuildOptions options) {
  options.total_memory_bytes.reset();
  options.memory_budget_bytes.reset();
  return options;
}

std::unique_ptr<Model> PreparedGraph(const Source& source, const BuildOptions& options) {
  std::unique_ptr<Model> model = NormalizedGraph(source, options);
  PrepareModel(*model);
  return model;
}

std::unique_ptr<Model> GraphAsItCame(const Source& source) {
  std::unique_ptr<Model> model = source.impl().TakeGraph();
  source.impl().files->WhileUnchanged([&] { source.impl().files->Detach(*model); });
  return model;
}

BuildOptions WithPrecisionOf(const Choice& choice, BuildOptions options) {
  if (!choice.precision.empty()) options.precision = choice.precision;
  return options;
}

}  // namespace

Workbench::Workbench(const Source& source, const Problem& problem, Host& host)
    : problem_(problem),
      host_(host),
      device_(problem, host),
      model_(PreparedGraph(source, problem.whole_sequences.value_or(problem.options.build))),
      layers_(FindLayers(*model_)),
      costs_(layers_),
      weights_(std::in_place, MomentsByWeights(), host.pool()),
      rewriter_(std::in_place, *model_, layers_, Ranges(), *weights_) {
  host.Progress("Timing the source model");
  BuildOptions plain = WithoutBudgets(problem.options.build);
  plain.control = {.interrupted = host.control().interrupted};
  plain.tune = false;
  const Program program = Build(source, plain);
  before_ = device_.Measure(program, Device::Effort::kProfile);
  processor_ = program.impl().def().processor;
  if (problem.whole_sequences) {
    options_ = problem.options.build;
    stepped_ = GraphAsItCame(source);
    stepped_layers_ = MatchLayers(*stepped_, layers_);
    BuildOptions description = *problem.whole_sequences;
    description.describe_only = true;
    host_options_ = Host::PortsOnly(OptionsForRewrites(description, Build(source, description)));
  } else {
    options_ = OptionsForRewrites(problem.options.build, program);
    host_options_ = Host::PortsOnly(options_);
  }
  options_.tune = false;  // Only finished programs are worth the time.
  if (!problem.samples) return;

  const Program reference = host.Build(model_->Clone(), host_options_);
  const FidelityMeter meter(problem.options.metric, /*has_logits=*/problem.is_decoder());
  working_.emplace(reference, problem.samples->working, meter, host);
  held_out_.emplace(reference, problem.samples->held_out, meter, host);
  if (problem.options.min_agreement && !working_->HasAnswers()) {
    ThrowInvalid("the model's first output is a single number, so it has no top-1 answer; use {}",
                 SpellOption("max_error"));
  }
}

void Workbench::Study() {
  Calibration calibration;
  if (problem_.samples) {
    calibration = Calibrate(*model_, layers_, host_options_, problem_.samples->working,
                            SamplesToHold(), host_);
  } else {
    for (WeightedLayer& layer : layers_) std::erase(layer.forms, Form::kInt8);
  }
  weights_.emplace(std::move(calibration.moments), host_.pool());
  rewriter_.emplace(*model_, layers_, std::move(calibration.ranges), *weights_);

  for (const Form form : kAllForms) Survey(form, Between::kFloats);
  Survey(Form::kInt8, Between::kBytes);
  for (int index = 0; index < std::ssize(layers_); ++index) {
    std::erase_if(layers_[index].forms, [&](Form form) { return !costs_.IsUseful(index, form); });
  }
  if (problem_.samples) {
    costs_.SetErrors(
        MeasureSensitivities(*rewriter_, SamplesForSensitivity(calibration.held), host_));
    corrector_.emplace(*rewriter_, std::move(calibration.held), host_);
  } else {
    costs_.SetErrors(GuessSensitivities(*rewriter_));
  }
  has_studied_ = true;
}

void Workbench::Survey(Form form, Between between) {
  const auto allows = [form](const WeightedLayer& layer) { return layer.Allows(form); };
  if (std::none_of(layers_.begin(), layers_.end(), allows)) return;
  host_.Progress(fmt::format("Timing each layer in {}", FormName(form)));
  Trial& trial = trials_.emplace_back(Trial{UniformChoice(layers_, form, between), true});
  BuildOptions options = WithoutBudgets(options_);
  // Where memory is short, float layers will not have their larger, faster packings.
  if (form == Form::kFloat && options_.total_memory_bytes) options.prefer = "size";
  trial.measurement =
      device_.Measure(host_.Build(ForDevice(trial.choice), options), Device::Effort::kProfile);
  costs_.Record(trial.choice, trial.measurement);
}

std::unique_ptr<Model> Workbench::ForDevice(const Choice& choice, const Biases& biases) const {
  if (stepped_ == nullptr) return rewriter_->Apply(choice, biases).model;
  return ModelRewriter(*stepped_, stepped_layers_, {}, rewriter_->weights())
      .Apply(choice, biases)
      .model;
}

std::optional<Choice> Workbench::NarrowArithmetic() const {
  Choice choice = UniformChoice(layers_, Form::kFloat);
  if (processor_.Has(Feature::kAvx512Bf16)) choice.precision = "bfloat16";
  if (processor_.Has(Feature::kArmFp16)) choice.precision = "float16";
  // float16 can overflow, which only samples would show.
  if (choice.precision.empty() || !options_.precision.empty() || !working_) return std::nullopt;
  return choice;
}

int64_t Workbench::SamplesToHold() const {
  int64_t widest = 1;
  for (const ProfileRow& row : before_.rows) widest = std::max(widest, row.io_bytes);
  return std::min(std::clamp<int64_t>(kHeldBytes / widest, 8, 256),
                  problem_.samples->working.size());
}

Batch Workbench::SamplesForSensitivity(const Batch& held) const {
  double flops = 1;
  for (const ProfileRow& row : before_.rows) flops += row.flops;
  const double flops_per_sample = flops * static_cast<double>(layers_.size() + 1) / 2;
  const auto affordable = static_cast<size_t>(kSensitivityFlops / flops_per_sample);
  const size_t count = std::min(std::clamp<size_t>(affordable, 2, 32), held.size());
  Batch samples;
  for (size_t index = 0; index < count; ++index)
    samples.push_back(held[index * held.size() / count]);
  return samples;
}

Trial& Workbench::Try(const Choice& choice) {
  for (Trial& trial : trials_) {
    if (!trial.is_survey && trial.choice == choice) return trial;
  }
  host_.Progress("Planning and timing program", std::ssize(trials_) + 1);
  Trial& trial = trials_.emplace_back(Trial{choice});
  try {
    trial.measurement = device_.Measure(
        host_.Build(ForDevice(choice), WithPrecisionOf(choice, options_)), Device::Effort::kTime);
  } catch (const TotalBudgetError& error) {
    trial.memory_failure = error.what();
    trial.measurement.total_bytes = error.least_bytes;
  } catch (const BudgetError& error) {
    trial.memory_failure = error.what();
  }
  return trial;
}

int64_t Workbench::SmallestTotal(const Choice& choice) const {
  BuildOptions options = WithoutBudgets(options_);
  options.total_memory_bytes = 1;
  options.describe_only = true;
  try {
    host_.Build(ForDevice(choice), options);
  } catch (const TotalBudgetError& error) {
    return error.least_bytes;
  }
  return *options.total_memory_bytes;
}

DType Workbench::TypeOfFloats(const WeightedLayer& layer, Form form) {
  return form == Form::kHalfWeights ? weights_->Halves(layer).values.dtype() : layer.source_dtype;
}

const Biases& Workbench::BiasesOf(Trial& trial) {
  if (!trial.biases) trial.biases = corrector_ ? corrector_->Correct(trial.choice) : Biases();
  return *trial.biases;
}

void Workbench::JudgeOnWorking(Trial& trial) {
  if (!working_ || trial.fidelity) return;
  BuildOptions options = host_options_;
  if (problem_.is_decoder()) {
    options = WithoutBudgets(options_);
    options.machine = Machine();
    options.threads = 0;
    options.cores.clear();
    options.all_logits = true;
  }
  options.precision = WithPrecisionOf(trial.choice, options_).precision;
  if (!options.precision.empty())
    options.target = processor_.ToString();  // It decides the kernels.
  trial.fidelity = working_->Compare(host_.Build(ForDevice(trial.choice, BiasesOf(trial)), options),
                                     "Measuring error");
}

Finished Workbench::Finish(Trial& trial) {
  // The clone lets go of the weights that were replaced.
  std::unique_ptr<Model> model = ForDevice(trial.choice, BiasesOf(trial))->Clone();
  host_.Progress("Compiling and timing the result");
  BuildOptions options = WithPrecisionOf(trial.choice, options_);
  // Kernels can be timed only on their own kind of processor, and a decoder's sizes are open.
  options.tune = trial.memory_failure.empty() && !problem_.is_decoder() &&
                 processor_.target == options.machine.backend().processor().target;
  if (!trial.memory_failure.empty() && trial.measurement.total_bytes > 0) {
    options.total_memory_bytes = trial.measurement.total_bytes;
  }
  const Program program = host_.Build(model->Clone(), options);
  return {&trial, std::move(model), program, device_.Measure(program, Device::Effort::kProof)};
}

std::optional<Fidelity> Workbench::JudgeOnHeldOut(const Program& program) {
  if (!held_out_) return std::nullopt;
  return held_out_->Compare(program, "Checking on the held-out samples");
}

}  // namespace lamina::fit
