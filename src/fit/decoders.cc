#include "fit/decoders.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "api/decoder/build_decoder.h"
#include "base/error.h"
#include "base/tensor/ports.h"
#include "program/decoder.h"
#include "session/program_impl.h"

namespace lamina::fit {
namespace {

Tensor Counting(const PortInfo& input, const Shape& shape, int64_t first, int64_t step) {
  Tensor numbers = Tensor::Uninitialized(input.dtype, shape);
  for (int64_t index = 0; index < shape.element_count(); ++index) {
    StoreFromDouble(input.dtype, numbers.data(), index, static_cast<double>(first + step * index));
  }
  return numbers;
}

bool Lists(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

const std::string& TokensInput(const Program& program) {
  const ProgramDef& def = program.impl().def();
  return def.inputs[RequireDecoder(def).tokens].name;
}

Tensor EmptyState(const DecoderPorts::Pair& state, const Program& stepped) {
  Shape shape = stepped.inputs()[FindPort(stepped.inputs(), state.past.name, "input")].shape;
  if (state.length_axis >= 0) shape[state.length_axis] = 0;
  return Tensor::Zeros(state.past.dtype, WithOpenDimsAsOne(shape));
}

// A copy in which weights that are turned or widened on their way are known. Every node stays.
std::unique_ptr<Model> WithKnownOperands(const Model& model) {
  constexpr std::array kPassingOps = {"Cast", "DequantizeLinear", "Identity", "Reshape",
                                      "Transpose"};
  std::unique_ptr<Model> copy = model.Clone();
  for (Node* node : AllNodes(*copy)) {
    if (std::ranges::find(kPassingOps, node->op) == kPassingOps.end()) continue;
    std::vector<Tensor> inputs;
    for (const Value* input : node->inputs()) {
      if (input == nullptr)
        inputs.emplace_back();
      else if (input->is_constant())
        inputs.push_back(input->constant.ToTensor());
    }
    if (inputs.size() < node->inputs().size()) continue;
    try {
      node->output()->SetConstant(Evaluate(*node->def, node->opset, node->attrs, inputs)[0]);
    } catch (const Error&) {
      continue;  // The model has compiled, so this is in a branch that never runs.
    }
  }
  return copy;
}

// As the layer's node reads it.
Tensor WeightsOperand(const WeightedLayer& layer) {
  if (!layer.reads_transposed) return layer.weights;
  return Evaluate(GetOp("Transpose"), kNewestOpset, {}, {&layer.weights, 1})[0];
}

// Only the host folds scales into weights.
bool AreAlike(const WeightedLayer& a, const WeightedLayer& b) {
  if (a.name != b.name || a.weights_input != b.weights_input || a.kind != b.kind) return false;
  const bool turned = a.reads_transposed != b.reads_transposed;
  if ((a.channel_axis != b.channel_axis) != turned) return false;
  const Tensor first = turned ? WeightsOperand(a) : a.weights;
  const Tensor second = turned ? WeightsOperand(b) : b.weights;
  return first.shape() == second.shape() &&
         std::memcmp(first.data(), second.data(), first.size_bytes()) == 0;
}

}  // namespace

std::optional<DecoderPorts> PortsIfDecoder(const Source& source, const FitOptions& options) {
  std::optional<DecoderPorts> ports = FindDecoderPorts(source.inputs(), source.output_names());
  const BuildOptions& build = options.build;
  if (!ports || AsksForDecoder(build)) return ports;
  const std::vector<std::string> supplied = ports->supplied_inputs();
  const auto is_given = [&](const std::string& name) {
    return build.shapes.contains(name) || build.shape_ranges.contains(name) ||
           build.constants.contains(name) || options.inputs.contains(name);
  };
  const bool is_handled = !build.carry.empty() || build.carry_auto || !build.outputs.empty() ||
                          build.executor == "graph" ||
                          std::any_of(supplied.begin(), supplied.end(), is_given);
  return is_handled ? std::nullopt : ports;
}

FitOptions ForWholeSequences(const Source& source, FitOptions options, const DecoderPorts& ports) {
  if (IsKnown(ports.tokens.shape[1])) {
    ThrowUnsupported("fitting calibrates on whole sequences, but input '{}' takes a fixed length",
                     ports.tokens.name);
  }
  BuildOptions& build = options.build;
  BuildOptions description = build;
  description.decoder = description.describe_only = true;
  description.tune = false;
  description.cache_type = "float32";
  description.total_memory_bytes = description.memory_budget_bytes = std::nullopt;
  const Program stepped = Build(source, description);

  BuildOptions whole{.shapes = build.shapes, .control = build.control};
  whole.shape_ranges = build.shape_ranges;
  whole.outputs = {ports.logits};
  whole.constants = build.constants;
  build = std::move(whole);
  for (const DecoderPorts::Pair& state : ports.states) {
    // The compiler has worked out what the file leaves open, such as the size of a head.
    options.inputs[state.past.name] = EmptyState(state, stepped);
  }
  const auto compile_in = [&build](const std::optional<PortInfo>& input, int64_t number) {
    if (!input) return;
    build.constants[input->name] = Counting(*input, WithOpenDimsAsOne(input->shape), number, 0);
  };
  compile_in(ports.cache_switch, 1);
  compile_in(ports.kept_logits, 0);
  return options;
}

bool IsMaskOrPositions(const DecoderPorts& ports, const PortInfo& input) {
  return Lists(ports.masks, input.name) || Lists(ports.positions, input.name);
}

void AddMasksAndPositions(const DecoderPorts& ports, const std::vector<PortInfo>& inputs,
                          Tensors& sample) {
  const auto tokens = sample.find(ports.tokens.name);
  if (tokens == sample.end()) return;
  const int64_t count = tokens->second.shape().element_count();
  for (const PortInfo& input : inputs) {
    if (!IsMaskOrPositions(ports, input)) continue;
    const Shape shape = input.shape.rank() == 1 ? Shape{count} : Shape{1, count};
    sample[input.name] = Lists(ports.masks, input.name) ? Counting(input, shape, 1, 0)
                                                        : Counting(input, shape, 0, 1);
  }
}

Layers MatchLayers(const Model& stepped, Layers& on_host) {
  const Layers found = FindLayers(*WithKnownOperands(stepped));
  Layers matched;
  for (WeightedLayer& layer : on_host) {
    const auto same = std::find_if(found.begin(), found.end(), [&](const WeightedLayer& other) {
      return AreAlike(layer, other);
    });
    if (same == found.end()) {
      on_host[layer.leader].is_replaceable = false;
      matched.emplace_back();
      continue;
    }
    WeightedLayer& twin = matched.emplace_back(*same);
    // So that the weights are rounded once, by the host's moments.
    twin.weights_name = layer.weights_name;
    twin.weights = layer.weights;
    twin.channel_axis = layer.channel_axis;
    twin.reads_transposed = layer.reads_transposed;
    if (twin.bias_node < 0 || layer.bias_node < 0) twin.bias_node = layer.bias_node = -1;
  }
  for (WeightedLayer& layer : on_host) {
    layer.is_replaceable = on_host[layer.leader].is_replaceable;
    if (!layer.is_replaceable) layer.forms = {Form::kFloat};
    // A few channels of a decoder are far larger than the rest, so no one scale serves a token.
    std::erase_if(layer.forms,
                  [](Form form) { return form == Form::kInt8 || form == Form::kPerToken; });
    if (layer.Allows(Form::kBlocks)) {
      layer.forms = {Form::kFloat, Form::kHalfWeights, Form::kByteBlocks, Form::kBlocks};
    }
  }
  return matched;
}

void SetOtherInputs(Decoder& decoder, const Tensors& sample) {
  const Program& program = decoder.program();
  const std::map<std::string, std::string> states = program.states();
  for (const PortInfo& input : program.inputs()) {
    if (input.name == TokensInput(program) || states.contains(input.name)) continue;
    if (sample.contains(input.name)) decoder.SetInput(input.name, sample.at(input.name));
  }
}

Tensor LogitsOfSample(Decoder& decoder, const Tensors& sample) {
  SetOtherInputs(decoder, sample);
  decoder.Reset();
  const TensorView given = ViewOf(sample.at(TokensInput(decoder.program())));
  std::vector<int64_t> tokens(given.count());
  for (int64_t index = 0; index < given.count(); ++index) tokens[index] = given.IntAt(index);
  const Tensor logits = decoder.FeedAll(tokens);
  return logits.Reshaped({1, logits.shape()[0], logits.shape()[1]});
}

}  // namespace lamina::fit
