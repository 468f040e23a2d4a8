#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/options/option_spelling.h"
#include "base/options/option_table.h"
#include "measure/statistics.h"
#include "session/assume_shapes.h"
#include "session/input_influence.h"
#include "session/module_impl.h"
#include "session/tensor_conversion.h"

namespace lamina {
namespace {

int ChooseThreads(const ProgramDef& program, const ModuleOptions& options) {
  if (options.threads != 0) return options.threads;
  if (!options.cores.empty()) return static_cast<int>(options.cores.size());
  // More threads need more workspace, which could break a budget that the plan just meets.
  const int available = options.machine.threads();
  if (program.vm_plan && program.vm_plan->has_budget()) {
    return std::min(available, program.vm_plan->threads);
  }
  const bool has_budget =
      program.plan && (program.plan->budget_bytes || program.plan->total_budget_bytes);
  return has_budget ? std::min(available, program.plan->threads) : available;
}

bool HasImpureCalls(const ProgramDef& program) {
  return std::any_of(program.calls.begin(), program.calls.end(),
                     [](const Call& call) { return call.def != nullptr && !call.def->pure; });
}

BenchResult SummarizeBench(BenchSamples samples) {
  if (samples.samples_us.empty()) ThrowDevice("the benchmark returned no samples");
  const Summary time = Summarize(samples.samples_us);
  BenchResult result{std::move(samples.samples_us), samples.number};
  result.min_us = time.min_us;
  result.max_us = time.max_us;
  result.median_us = time.median_us;
  result.mean_us = time.mean_us;
  result.std_us = time.std_us;
  return result;
}

}  // namespace

ExecutorKind ParseExecutor(std::string_view name) {
  for (const ExecutorKind kind : {ExecutorKind::kGraph, ExecutorKind::kVm}) {
    if (name == ExecutorName(kind)) return kind;
  }
  ThrowInvalid("unknown executor '{}'; choose graph or vm", name);
}

Machine::Machine() : backend_(MakeLocalBackend()) {}
std::string_view Machine::target() const { return TargetName(backend_->processor().target); }
int Machine::threads() const { return backend_->default_threads(); }

std::string Machine::description() const {
  const MachineInfo& info = backend_->info();
  return fmt::format("{} ({}), {} thread{}, {}", info.cpu, target(), threads(),
                     threads() == 1 ? "" : "s", info.system);
}

Module::Impl::Impl(const Program& program, const ModuleOptions& options)
    : program_(program), options_(options), inputs_(program) {
  CheckOptions(options);
  if (options_.executor.empty()) options_.executor = program.executor();
  options_.threads = ChooseThreads(def(), options);
  session_ = LoadSession(program, options_);
}

std::unique_ptr<Session> Module::Impl::LoadSession(const Program& program,
                                                   const ModuleOptions& options) {
  SessionOptions session_options{ParseExecutor(options.executor), options.threads, options.cores};
  constexpr size_t kHostRows = OptionTable<ModuleOptions>::kHostRows;
  TieOptions<kHostRows>(session_options.asked) = TieOptions<kHostRows>(options);
  std::unique_ptr<Session> session;
  WhileUnchanged([&] { program.impl().RequireUnchanged(); },
                 [&] {
                   session = options.machine.backend().Load(program.impl().verified,
                                                            session_options, control());
                 });
  return session;
}

ModelInputs& Module::Impl::ChangeInputs() {
  PassStateTo(inputs_);
  feed_is_current_ = false;
  return inputs_;
}

ModelInputs& Module::Impl::ChangeInput(std::string_view name) {
  const std::vector<PortInfo>& compiled_in = program_.inputs_with_defaults();
  const auto is_named = [name](const PortInfo& port) { return port.name == name; };
  if (std::none_of(compiled_in.begin(), compiled_in.end(), is_named)) return ChangeInputs();

  const Program wider = program_.impl().hints.build_with_input(std::string(name));
  ModuleOptions options = options_;
  if (!wider.is_static()) options.executor = wider.executor();
  std::unique_ptr<Session> session = LoadSession(wider, options);
  DetachOutputs();
  ChangeInputs().MoveTo(wider);
  FetchStateInto(inputs_);
  options_.executor = options.executor;
  session_ = std::move(session);
  earlier_programs_.push_back(std::exchange(program_, wider));
  unfused_program_.reset();
  return inputs_;
}

Module Module::Impl::Clone(const Program& twin) {
  ModuleOptions options = options_;
  if (!twin.is_static()) options.executor.clear();
  Module clone(twin, options);
  clone.impl().inputs_ = inputs_;
  clone.impl().finished_runs_ = finished_runs_ - frame();
  PassStateTo(clone.impl().inputs_);
  FetchStateInto(clone.impl().inputs_);
  return clone;
}

const Program& Module::Impl::unfused_program() {
  const StopSignal stop(0, control().interrupted);
  const StopScope polled(stop);
  if (!unfused_program_) unfused_program_ = program_.impl().build_twin(Twin::kUnfused);
  return *unfused_program_;
}

template <typename Work>
auto Module::Impl::Checked(const Work& work) const {
  try {
    decltype(work()) result;
    const auto require_unchanged = [this] {
      program_.impl().RequireUnchanged();
      inputs_.RequireUnchanged();
    };
    WhileUnchanged(require_unchanged, [&] { result = work(); });
    return result;
  } catch (const Error& error) {
    const CallId call = FailedCall(def(), error);
    if (call < 0 || error.kind() != ErrorKind::kInvalid) throw;
    std::vector<std::string> names;
    for (const int input : InputsBehind(def(), call, inputs_.seeded_inputs())) {
      names.push_back(def().inputs[input].name);
    }
    if (names.empty()) throw;
    ThrowInvalid("{}. The cause may be the seeded data in '{}'; {} gives real data", error.what(),
                 Join(names, "', '"), SpellOption("input"));
  }
}

Session& Module::Impl::FedSession() {
  if (!feed_is_current_) {
    inputs_.Complete(/*seed=*/false, {});
    if (inputs_.has_sequences()) FetchStateInto(inputs_);  // Each pass starts from it.
    FeedSpec feed = inputs_.SessionFeed();
    // Left unset for other programs, since agents that lack random operators do not know it.
    if (HasImpureCalls(def())) feed.first_run = finished_runs_;
    session_->SetFeed(std::move(feed), control());
    feed_is_current_ = true;
    runs_ = 0;
  }
  return *session_;
}

void Module::Impl::DetachOutputs() {
  if (!has_outputs_ || outputs_.data() == detached_views_.data()) return;
  detached_.clear();
  detached_views_.clear();
  for (int index = 0; index < std::ssize(outputs_); ++index) {
    detached_.push_back(DenseCopy(output(index)));
    detached_views_.push_back(ViewOf(detached_.back()));
  }
  outputs_ = detached_views_;
}

void Module::Impl::FinishRun(std::span<const TensorView> outputs) {
  outputs_ = outputs;
  has_outputs_ = true;
  fetched_outputs_.clear();
  ++runs_;
  ++finished_runs_;
}

void Module::Impl::Run() {
  has_outputs_ = false;
  FinishRun(Checked([this] { return FedSession().Run(control()); }));
}

void Module::Impl::Capture(const CaptureOptions& options, CaptureSink sink) {
  if (options.advance) has_outputs_ = false;
  DetachOutputs();
  const std::span<const TensorView> outputs =
      Checked([&] { return FedSession().Capture(options, sink, control()); });
  if (options.advance) FinishRun(outputs);
}

std::vector<std::string> Module::Impl::SeedMissingInputs(const ShapesByInput& shapes) {
  ChangeInputs().FillDefaults();
  FetchStateInto(inputs_);  // Trials, measurements and comparisons all start from it again.
  const std::vector<PortInfo> open = inputs_.OpenInputs(shapes);
  if (open.empty()) return inputs_.Complete(/*seed=*/true, shapes);

  // Trials have a session of their own, since they would leave their marks in this one's pool.
  Impl spare(program_, options_);
  int64_t trials = 0;
  const ShapesByInput assumed =
      AssumeShapes(program_.impl(), open, [&](const ShapesByInput& tried) {
        if (control().progress) control().progress("Choosing input shapes", ++trials, 0);
        spare.ChangeInputs() = inputs_;
        spare.inputs_.Complete(/*seed=*/true, shapes, tried);
        spare.FedSession().Run(control());
      });
  std::vector<std::string> seeded = inputs_.Complete(/*seed=*/true, shapes, assumed);
  if (control().note) control().note("assumed " + inputs_.AssumedOptions());
  return seeded;
}

Session& Module::Impl::SessionForMeasuring() {
  DetachOutputs();
  SeedMissingInputs({});
  return FedSession();
}

BenchSamples Module::Impl::Benchmark(const BenchOptions& options) {
  return Checked([&] { return SessionForMeasuring().Benchmark(options, control()); });
}

ProfileSamples Module::Impl::Profile(const ProfileOptions& options) {
  return Checked([&] { return SessionForMeasuring().Profile(options, control()); });
}

Decoded Module::Impl::Decode(const DecodeRequest& request) {
  return Checked([&] { return FedSession().Decode(request, control()); });
}

DecodingSamples Module::Impl::MeasureDecoder(const DecodingWork& work) {
  return Checked([&] { return SessionForMeasuring().MeasureDecoder(work, control()); });
}

Module::Module(const Program& program, const ModuleOptions& options)
    : impl_(std::make_unique<Impl>(program, options)) {}
Module::Module(Module&& other) noexcept = default;
Module& Module::operator=(Module&& other) noexcept = default;
Module::~Module() = default;

const Program& Module::program() const { return impl_->program(); }
Control& Module::control() { return impl_->control(); }

void Module::SetInput(std::string_view name, const Tensor& value) {
  impl_->ChangeInput(name).Set(name, value, /*is_sequence=*/false, control());
}

void Module::SetInputSequence(std::string_view name, const Tensor& slices) {
  impl_->ChangeInput(name).Set(name, slices, /*is_sequence=*/true, control());
}

void Module::Carry(std::string_view output, std::string_view input) {
  impl_->ChangeInput(input).AddCarry(output, input);
}

std::vector<std::string> Module::SeedMissingInputs(const std::map<std::string, Shape>& shapes) {
  return impl_->SeedMissingInputs(shapes);
}

std::map<std::string, Shape> Module::assumed_shapes() const {
  return impl_->inputs().assumed_shapes();
}

int64_t Module::sequence_length() const { return impl_->inputs().sequence_length(); }

void Module::Run() { impl_->Run(); }

Tensor Module::GetOutput(int index) const {
  const int64_t count = std::ssize(program().outputs());
  if (index < 0 || index >= count) {
    ThrowInvalid("there is no output {}; the model has {}", index, count);
  }
  Tensor output = DenseCopy(impl_->output(index));
  const ProgramDef& def = impl_->def();
  if (def.tensors[def.outputs[index].tensor].is_constant) program().impl().RequireUnchanged();
  return output;
}

Tensor Module::GetOutput(std::string_view name) const {
  return GetOutput(FindPort(program().outputs(), name, "output"));
}

BenchResult Module::Benchmark(const BenchOptions& options) {
  return SummarizeBench(impl_->Benchmark(options));
}

}  // namespace lamina
