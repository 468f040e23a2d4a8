#include "fit/problem.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/options/decode_options.h"
#include "base/options/option_spelling.h"
#include "base/tensor/dim_ranges.h"
#include "base/tensor/ports.h"
#include "fit/decoders.h"

namespace lamina::fit {
namespace {

void CheckLimits(const FitOptions& options) {
  if (options.max_latency_us && !(*options.max_latency_us > 0)) {
    ThrowInvalid("{} must be more than 0", SpellOption("max_latency"));
  }
  if (options.min_agreement && !(*options.min_agreement >= 0 && *options.min_agreement <= 1)) {
    ThrowInvalid("{} must be from 0 to 100%, but is {:g}%", SpellOption("min_agreement"),
                 100 * *options.min_agreement);
  }
  if (options.max_error && !(*options.max_error >= 0)) {
    ThrowInvalid("{} must not be negative", SpellOption("max_error"));
  }
}

void CheckProblem(const Source& source, const Problem& problem) {
  const FitOptions& options = problem.options;
  CheckLimits(options);
  if (source.is_compiled()) ThrowInvalid("fitting needs the source model, not a compiled program");
  if (!problem.limits_cost() && !problem.limits_error()) {
    ThrowInvalid("there is nothing to fit within; give {}, {}, {} or {}",
                 SpellOption("max_latency"), SpellOption("total_memory"),
                 SpellOption("min_agreement"), SpellOption("max_error"));
  }
  if (problem.limits_error() && options.data.empty() && options.samples == nullptr) {
    ThrowInvalid("{} can only be checked on samples; give them with {}",
                 SpellOption(options.min_agreement ? "min_agreement" : "max_error"),
                 SpellOption("data"));
  }
  if (!options.data.empty() && options.samples != nullptr) {
    ThrowInvalid("samples are given both as paths and as an object");
  }
  if (options.build.exact) {
    ThrowInvalid("fitting rounds weights, so it cannot be used with {}", SpellOption("exact"));
  }
  if (options.build.device == "opencl") {
    ThrowUnsupported("fitting is for the CPU, since no OpenCL kernel takes narrow weights");
  }
}

// The user's samples, checked against the model's inputs, and with the inputs that never change.
class CompleteSamples : public Samples {
 public:
  using Completion = std::function<void(Tensors& sample)>;

  CompleteSamples(std::shared_ptr<Samples> given, std::vector<PortInfo> inputs, Completion complete)
      : given_(std::move(given)), inputs_(std::move(inputs)), complete_(std::move(complete)) {}

  int64_t size() const override { return given_->size(); }
  int64_t file_of(int64_t index) const override { return given_->file_of(index); }

  Tensors Read(int64_t index) override {
    Tensors sample = given_->Read(index);
    try {
      if (auto nameless = sample.extract("")) {
        if (inputs_.size() != 1) ThrowInvalid("the model has several inputs, so it needs names");
        sample[inputs_[0].name] = std::move(nameless.mapped());
      }
      for (auto& [name, value] : sample) Conform(inputs_[FindPort(inputs_, name, "input")], value);
    } catch (const Error& error) {
      RethrowWithContext(error, fmt::format("sample {}", index));
    }
    for (const PortInfo& input : inputs_) {
      if (sample.contains(input.name) || input.role != PortRole::kValues) continue;
      ThrowInvalid(
          "sample {} has nothing for input '{}'; give it samples too, or one value with "
          "{}, or make it state with {}",
          index, input.name, SpellOption("input"), SpellOption("carry"));
    }
    complete_(sample);
    return sample;
  }

 private:
  static void Conform(const PortInfo& input, Tensor& value) {
    if (input.shape.rank() == value.shape().rank() + 1) {
      Shape batch_of_one{1};
      for (const int64_t size : value.shape()) batch_of_one.push_back(size);
      value = value.Reshaped(batch_of_one);
    }
    if (!MayBeEqual(input.shape, value.shape()) || !IsInRanges(input.ranges, value.shape())) {
      ThrowInvalid("input '{}' has the shape {}, but is given {}", input.name, DeclaredShape(input),
                   value.shape().ToString());
    }
    if (value.dtype() != DType::kFloat32) return;
    const std::span<const float> numbers = std::as_const(value).values<float>();
    if (std::any_of(numbers.begin(), numbers.end(), [](float x) { return std::isnan(x); })) {
      ThrowInvalid("input '{}' holds NaN", input.name);
    }
  }

  std::shared_ptr<Samples> given_;
  std::vector<PortInfo> inputs_;
  Completion complete_;
};

BuildOptions ForTrialOnHost(const BuildOptions& options) {
  BuildOptions trial = Host::PortsOnly(options);
  trial.dims = options.dims;
  trial.carry_auto = options.carry_auto;
  trial.outputs = options.outputs;
  trial.constants = options.constants;
  trial.control.interrupted = options.control.interrupted;
  return trial;
}

bool IsOpen(const PortInfo& input) { return !input.shape.is_static() && input.ranges.empty(); }

int64_t BytesOf(const Tensors& sample) {
  int64_t bytes = 0;
  for (const auto& [name, value] : sample) bytes += value.size_bytes();
  return bytes;
}

void Widen(std::vector<DimRange>& ranges, const std::string& input, const Shape& shape) {
  if (std::ssize(ranges) != shape.rank()) {
    ThrowInvalid("the samples of input '{}' differ in their number of axes", input);
  }
  for (int axis = 0; axis < shape.rank(); ++axis) {
    ranges[axis] = {std::min(ranges[axis].least, shape[axis]),
                    std::max(ranges[axis].most, shape[axis])};
  }
}

// Shapes that the model leaves open become those that the samples have.
void LearnShapes(Samples& samples, const std::vector<PortInfo>& inputs, Problem& problem,
                 const Host& host, bool says_so) {
  problem.timing_inputs = samples.Read(0);
  ShapeRanges seen;
  for (const PortInfo& input : inputs) {
    if (input.shape.is_static() || !problem.timing_inputs.contains(input.name)) continue;
    seen[input.name] = RangesOf(problem.timing_inputs.at(input.name).shape());
  }
  for (int64_t index = 1; index < samples.size() && !seen.empty(); ++index) {
    host.Progress("Reading the samples' shapes", index, samples.size());
    Tensors sample = samples.Read(index);
    for (auto& [name, ranges] : seen) Widen(ranges, name, sample.at(name).shape());
    if (BytesOf(sample) > BytesOf(problem.timing_inputs)) problem.timing_inputs = std::move(sample);
  }
  BuildOptions& build = problem.options.build;
  for (const PortInfo& input : inputs) {
    if (!IsOpen(input) || !seen.contains(input.name)) continue;
    const std::vector<DimRange>& ranges = seen.at(input.name);
    if (HasRange(ranges) || build.executor == "vm") {
      build.shape_ranges[input.name] = ranges;
    } else {
      build.shapes[input.name] = problem.timing_inputs.at(input.name).shape();
    }
    if (!says_so || !host.control().note) continue;
    host.control().note(fmt::format("input '{}' ({}) is compiled for {}, as in the samples",
                                    input.name, DeclaredShape(input), RangesText(ranges)));
  }
}

void AssumeShapes(const Source& source, Problem& problem, const Host& host) {
  BuildOptions open = ForTrialOnHost(problem.options.build);
  open.executor = "vm";
  Module trial(Build(source, open), {.control = host.control()});
  SetInputs(trial, problem.timing_inputs);
  trial.SeedMissingInputs();
  problem.options.build.assumed_shapes.merge(trial.assumed_shapes());
}

Problem PoseForSingleRuns(const Source& source, const FitOptions& options,
                          const std::optional<DecoderPorts>& decoder, const Host& host) {
  Problem problem{.options = options, .timing_inputs = options.inputs};
  BuildOptions& build = problem.options.build;
  for (const auto& [name, value] : options.inputs) build.shapes.emplace(name, value.shape());

  BuildOptions description = ForTrialOnHost(build);
  description.describe_only = true;
  const Program described = Build(source, description);
  std::vector<PortInfo> inputs;
  for (const PortInfo& input : described.inputs()) {
    if (!described.states().contains(input.name)) {
      if (!options.inputs.contains(input.name)) inputs.push_back(input);
    } else if (IsOpen(input) && input.shape.has_rank()) {
      build.shapes[input.name] = WithOpenDimsAsOne(input.shape);
    }
  }
  if (options.data.empty() && options.samples == nullptr) {
    if (!decoder && std::any_of(inputs.begin(), inputs.end(), IsOpen))
      AssumeShapes(source, problem, host);
    return problem;
  }

  const auto complete = [decoder, inputs, fixed = options.inputs](Tensors& sample) {
    sample.insert(fixed.begin(), fixed.end());
    if (decoder) AddMasksAndPositions(*decoder, inputs, sample);
  };
  std::vector<PortInfo> wanted = inputs;
  std::erase_if(
      wanted, [&](const PortInfo& input) { return decoder && IsMaskOrPositions(*decoder, input); });
  DataOptions reading = options.data_options;
  reading.control = host.control();
  const auto samples = std::make_shared<CompleteSamples>(
      options.samples != nullptr ? options.samples : OpenSamples(options.data, wanted, reading),
      wanted, complete);
  problem.samples = SplitSamples(samples, !described.states().empty());
  // The shapes of a decoder's whole sequences are not its program's.
  LearnShapes(*samples, inputs, problem, host, /*says_so=*/!decoder);
  return problem;
}

Problem PoseForDecoder(const Source& source, FitOptions options, const DecoderPorts& ports,
                       const Host& host) {
  const FitOptions whole = ForWholeSequences(source, options, ports);
  Problem problem = PoseForSingleRuns(source, whole, ports, host);
  problem.whole_sequences = problem.options.build;

  BuildOptions& build = options.build;
  build.decoder = true;
  for (const PortInfo& input : ports.others) {
    const BuildOptions& learned = *problem.whole_sequences;
    if (learned.shapes.contains(input.name))
      build.shapes[input.name] = learned.shapes.at(input.name);
    if (learned.shape_ranges.contains(input.name)) {
      build.shape_ranges[input.name] = learned.shape_ranges.at(input.name);
    }
  }
  const int64_t longest =
      problem.samples ? problem.timing_inputs.at(ports.tokens.name).shape().element_count() : 0;
  options.decode = WithTokenCounts(options.decode, build.context);
  if (build.context == 0) {
    build.context = std::max(options.decode.prompt_tokens + options.decode.new_tokens, longest);
  } else if (longest > build.context) {
    ThrowInvalid("the longest sample has {} tokens, which is more than {} holds", longest,
                 SpellOption("context", std::to_string(build.context)));
  }
  problem.options = std::move(options);
  return problem;
}

}  // namespace

Problem PoseProblem(const Source& source, const FitOptions& options, const Host& host) {
  CheckProblem(source, {.options = options});
  const std::optional<DecoderPorts> decoder = PortsIfDecoder(source, options);
  return decoder ? PoseForDecoder(source, options, *decoder, host)
                 : PoseForSingleRuns(source, options, std::nullopt, host);
}

BuildOptions OptionsForRewrites(BuildOptions options, const Program& program) {
  const auto is_gone = [&program](const auto& entry) {
    return std::none_of(program.inputs().begin(), program.inputs().end(),
                        [&](const PortInfo& input) { return input.name == entry.first; });
  };
  std::erase_if(options.shapes, is_gone);
  std::erase_if(options.assumed_shapes, is_gone);
  options.shape_ranges.clear();
  for (const PortInfo& input : program.inputs()) {
    if (!input.ranges.empty()) options.shape_ranges[input.name] = input.ranges;
  }
  options.carry.clear();
  for (const auto& [input, output] : program.states()) options.carry.emplace(output, input);
  options.carry_auto = false;
  options.dims.clear();
  options.outputs.clear();
  options.constants.clear();
  return options;
}

}  // namespace lamina::fit
