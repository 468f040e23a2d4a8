#include "cli/model_job.h"

#include <utility>

#include "base/error.h"
#include "cli/table_flags.h"

namespace lamina::cli {
namespace {

ModuleOptions ReadModuleOptions(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  auto options = ReadFlags<ModuleOptions>(arguments);
  invocation.console.Follow(options.control);
  if (arguments.Has("--remote")) {
    options.machine = Connect(arguments.Text("--remote"), {.key_file = arguments.Text("--key-file"),
                                                           .control = options.control});
  } else if (arguments.Has("--key-file")) {
    ThrowInvalid("--key-file needs --remote tcp://HOST:PORT");
  }
  return options;
}

}  // namespace

ModelJob::ModelJob(const Invocation& invocation, DecoderUse use)
    : invocation_(invocation),
      console_(invocation.console),
      source_(Source::Open(invocation.arguments.Text("MODEL"))
                  .WithSignature(invocation.arguments.Text("--signature"))),
      decoder_(DecoderFlags::Read(invocation.arguments, source_, use)),
      inputs_(invocation, source_, decoder_ ? decoder_->OwnInputs(source_) : source_.inputs()),
      module_options_(ReadModuleOptions(invocation)) {
  ReadBuildOptions();
}

void ModelJob::ReadBuildOptions() {
  build_options_ = ReadFlags<BuildOptions>(invocation_.arguments);
  if (decoder_) {
    const Tensor prompt = inputs_.TakeInput(decoder_->supplied_inputs.front());
    if (prompt.defined()) decoder_->SetPrompt(prompt);
    decoder_->AddTo(build_options_, source_);
  }
  inputs_.AddShapesTo(build_options_);
  inputs_.AddPortsTo(build_options_);
  console_.Follow(build_options_.control);
  if (build_options_.threads == 0) {
    build_options_.threads = static_cast<int>(module_options_.cores.size());
  }
  build_options_.machine = module_options_.machine;
}

std::optional<Program> ModelJob::BuildDecoder(bool describe_only) {
  if (!decoder_) return std::nullopt;
  try {
    return describe_only ? Describe() : Build();
  } catch (const Error& error) {
    const bool blames_model =
        error.kind() == ErrorKind::kInvalid || error.kind() == ErrorKind::kUnsupported;
    if (!blames_model || decoder_->is_asked || source_.is_compiled()) throw;
    console_.Note(
        fmt::format("the model is taken as any other, since it does not compile as a decoder: {}",
                    error.what()));
  }
  decoder_.reset();
  inputs_ = InputFlags(invocation_, source_, source_.inputs());
  ReadBuildOptions();
  return std::nullopt;
}

Program ModelJob::Describe() const {
  BuildOptions options = build_options_;
  options.describe_only = true;
  return BuildWith(options);
}

Program ModelJob::BuildWith(const BuildOptions& options) const {
  console_.Progress("Compiling", 0, 0);
  Program program = lamina::Build(source_, options);
  if (options.carry_auto && !std::exchange(has_named_pairs_, true)) {
    std::vector<std::string> pairs;
    for (const auto& [input, output] : program.states())
      pairs.push_back(fmt::format("{}={}", output, input));
    console_.Note("--carry auto paired " + Join(pairs, ", "));
  }
  if (!build_options_.executor.empty() || !inputs_.CarriesChangeShape(program)) return program;
  console_.Note("a carried state changes its shape from run to run, so the model runs on the VM");
  BuildOptions open_shapes = options;
  open_shapes.shapes.clear();
  open_shapes.assumed_shapes.clear();
  return lamina::Build(source_, open_shapes);
}

void ModelJob::AssumeOpenShapes() {
  // A program that stays open gets its shapes when it is loaded.
  const bool stays_open = source_.is_compiled() || build_options_.executor == "vm";
  if (stays_open || decoder_ || !inputs_.leaves_shapes_open()) return;
  // Shapes do not depend on the device, so they are tried on this machine's CPU.
  console_.Progress("Compiling", 0, 0);
  BuildOptions open{.executor = "vm", .shape_ranges = build_options_.shape_ranges};
  inputs_.AddPortsTo(open);
  Module trial(lamina::Build(source_, open), {.control = module_options_.control});
  inputs_.ApplyTo(trial);
  build_options_.assumed_shapes = trial.assumed_shapes();
}

Module ModelJob::Load(const Program& program, const std::string& executor) const {
  ModuleOptions options = module_options_;
  if (!executor.empty()) options.executor = executor;
  Module module(program, options);
  inputs_.ApplyTo(module);
  return module;
}

}  // namespace lamina::cli
