#include "api/decoder/build_decoder.h"

#include <algorithm>

#include "base/options/decode_options.h"
#include "base/options/option_spelling.h"
#include "base/tensor/decoder_ports.h"
#include "base/tensor/dim_ranges.h"
#include "program/decoder.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

DType ParseCacheType(std::string_view name) {
  if (name.empty()) return DType::kUndefined;
  for (const DType dtype : {DType::kFloat32, DType::kFloat16, DType::kInt8}) {
    if (name == DTypeName(dtype)) return dtype;
  }
  ThrowInvalid("{} is unknown; choose float32, float16 or int8", SpellOption("cache_type", name));
}

bool NamesInput(const BuildOptions& options, const std::string& input) {
  const auto feeds = [&](const auto& pair) { return pair.second == input; };
  return options.shapes.contains(input) || options.shape_ranges.contains(input) ||
         options.constants.contains(input) ||
         std::any_of(options.carry.begin(), options.carry.end(), feeds);
}

void RefuseOwnHandling(const BuildOptions& options, const DecoderPorts& ports) {
  const auto refuse = [](std::string_view option) {
    ThrowInvalid(
        "Lamina supplies a decoder's masks, positions and cache itself, so {} cannot be "
        "combined with a decoder's options",
        option);
  };
  if (options.carry_auto) refuse(SpellOption("carry", "auto"));
  if (!options.outputs.empty()) refuse(SpellOption("outputs"));
  for (const std::string& input : ports.supplied_inputs()) {
    if (NamesInput(options, input)) refuse(fmt::format("an option for input '{}'", input));
  }
}

void CompileNumberIn(const PortInfo& input, int64_t number, CompileOptions& options) {
  Tensor value = Tensor::Zeros(input.dtype, WithOpenDimsAsOne(input.shape));
  for (int64_t index = 0; index < value.shape().element_count(); ++index) {
    StoreFromDouble(input.dtype, value.data(), index, static_cast<double>(number));
  }
  options.shapes[input.name] = value.shape();
  options.asked.constants[input.name] = std::move(value);
}

void TakeBatchOfOne(const PortInfo& input, const PortInfo& tokens, CompileOptions& options) {
  if (NamesInput(options.asked, input.name) || options.shapes.contains(input.name)) return;
  std::vector<DimRange> ranges = RangesOf(input.shape);
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if (IsBatchAxis(input, axis, tokens)) ranges[axis] = 1;
  }
  if (ranges != RangesOf(input.shape)) options.asked.shape_ranges[input.name] = ranges;
}

}  // namespace

bool AsksForDecoder(const BuildOptions& options) {
  return options.decoder || options.context != 0 || !options.cache_type.empty() ||
         options.all_logits;
}

int64_t UsualChunk(const DecoderPorts& ports, int64_t context) {
  // Past this many rows a product is no faster, and the arena only grows.
  constexpr int64_t kMostRows = 128;
  // The largest chunk leaves room for a past, so compiling shows whether the model takes both.
  return IsKnown(ports.tokens.shape[1]) ? 1 : std::clamp<int64_t>(context - 1, 1, kMostRows);
}

void PlanDecoder(const Source& source, CompileOptions& options) {
  const std::optional<DecoderPorts> ports =
      FindDecoderPorts(source.inputs(), source.output_names());
  if (!ports) {
    ThrowInvalid(
        "the model is not a decoder, which takes token ids [batch, length] and a cache of open "
        "length, such as past_key_values.0.key, and gives logits and the longer cache, such as "
        "present.0.key");
  }
  BuildOptions& asked = options.asked;
  RefuseOwnHandling(asked, *ports);
  if (options.newest_format < kFirstFormatWithState) {
    ThrowUnsupported("this agent cannot run a decoder; a newer lamina-agent can");
  }
  DecoderPlan plan{.tokens = ports->tokens.name,
                   .logits = ports->logits,
                   .masks = ports->masks,
                   .positions = ports->positions,
                   .context = asked.context > 0 ? asked.context : kUsualContext,
                   .cache_type = ParseCacheType(asked.cache_type),
                   .all_logits = asked.all_logits};
  plan.chunk = UsualChunk(*ports, plan.context);
  for (const PortInfo& input : ports->others) TakeBatchOfOne(input, ports->tokens, options);
  if (ports->cache_switch) CompileNumberIn(*ports->cache_switch, 1, options);
  if (ports->kept_logits) CompileNumberIn(*ports->kept_logits, 0, options);
  asked.outputs = {ports->logits};
  for (const auto& [past, present, length_axis] : ports->states) {
    asked.outputs.push_back(present);
    if (length_axis >= 0) {
      plan.caches.push_back({past.name, present, length_axis});
    } else {
      TakeBatchOfOne(past, ports->tokens, options);
      asked.carry.emplace(present, past.name);
    }
  }
  options.decoder = std::move(plan);
}

void CheckCompiledDecoder(const Program& program, const BuildOptions& options) {
  const ProgramDef& def = program.impl().def();
  const DecoderDef& decoder = RequireDecoder(def);
  const auto refuse = [](std::string_view option) {
    ThrowInvalid("the program was not compiled with {}; for that, compile the ONNX model again",
                 option);
  };
  if (options.context != 0 && options.context != program.context()) {
    ThrowInvalid(
        "the program was compiled for a context of {}; for {}, compile the ONNX model again",
        program.context(), options.context);
  }
  if (options.all_logits && !decoder.all_logits) refuse(SpellOption("all_logits"));
  const DType asked = ParseCacheType(options.cache_type);
  const auto has_type = [&](const State& state) {
    return program.inputs()[state.input].dtype == asked;
  };
  if (asked != DType::kUndefined && std::none_of(def.states.begin(), def.states.end(), has_type)) {
    refuse(SpellOption("cache_type", options.cache_type));
  }
}

std::vector<std::string> Source::decoder_inputs() const {
  if (!is_compiled()) {
    const std::optional<DecoderPorts> ports = FindDecoderPorts(inputs(), output_names());
    return ports ? ports->supplied_inputs() : std::vector<std::string>();
  }
  const ProgramDef& def = impl_->program->impl().def();
  if (!def.decoder) return {};
  std::vector<std::string> names = {def.inputs[def.decoder->tokens].name,
                                    def.inputs[def.decoder->length].name};
  for (const State& state : def.states) names.push_back(def.inputs[state.input].name);
  return names;
}

}  // namespace lamina
