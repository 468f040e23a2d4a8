#include "cli/decoder_flags.h"

#include <algorithm>

#include "base/error.h"
#include "base/options/decode_options.h"
#include "base/tensor/ports.h"
#include "base/tensor/tensor_view.h"
#include "cli/table_flags.h"

namespace lamina::cli {
namespace {

std::string FirstGiven(const Arguments& arguments,
                       std::initializer_list<std::string_view> options) {
  for (const std::string_view option : options) {
    if (arguments.Has(option)) return std::string(option);
  }
  return "";
}

// A batch of one is what a decoder has anyway.
bool SizesSuppliedInput(const std::string& assignment, const Source& source,
                        const std::vector<std::string>& supplied) {
  for (const PortInfo& input : source.inputs()) {
    if (std::count(supplied.begin(), supplied.end(), input.name) == 0) continue;
    for (size_t axis = 0; axis < input.dim_names.size(); ++axis) {
      const std::string start = input.dim_names[axis] + "=";
      if (assignment.starts_with(start) && (axis > 0 || assignment != start + "1")) return true;
    }
  }
  return false;
}

// The option with which the command line takes the model's steps into its own hands, if any.
std::string OwnHandling(const Arguments& arguments, const Source& source,
                        const std::vector<std::string>& supplied) {
  for (const std::string_view option : {"--shape", "--input", "--input-sequence", "--constant"}) {
    for (const std::string& text : arguments.All(option)) {
      for (const std::string& input : supplied) {
        const bool is_prompt = option == "--input" && input == supplied.front();
        if (!is_prompt && text.starts_with(input + "=")) return fmt::format("{} {}", option, input);
      }
    }
  }
  for (const std::string& text : arguments.All("--dim")) {
    if (SizesSuppliedInput(text, source, supplied)) return "--dim " + text;
  }
  if (arguments.Text("--executor") == "graph") return "--executor graph";
  return FirstGiven(arguments, {"--carry", "--outputs", "--input-sequence", "--dump-root"});
}

}  // namespace

std::optional<DecoderFlags> DecoderFlags::Read(const Arguments& arguments, const Source& source,
                                               DecoderUse use) {
  const std::string asking = FirstGiven(
      arguments, {"--prompt-tokens", "--new-tokens", "--context", "--cache-type", "--all-logits"});
  DecoderFlags flags{use, !asking.empty(), source.decoder_inputs(),
                     ReadFlags<DecodeOptions>(arguments)};
  // Building says why a model that was asked to be a decoder is none.
  if (flags.supplied_inputs.empty() && flags.is_asked) Build(source, {.decoder = true});
  if (flags.supplied_inputs.empty()) return std::nullopt;
  if (use == DecoderUse::kIfAsked && !flags.is_asked) return std::nullopt;
  const std::string own = OwnHandling(arguments, source, flags.supplied_inputs);
  if (own.empty()) return flags;
  if (!flags.is_asked) return std::nullopt;
  ThrowInvalid(
      "{} has Lamina step the decoder and supply its masks, positions and cache, so it "
      "cannot be combined with {}",
      asking, own);
}

std::vector<PortInfo> DecoderFlags::OwnInputs(const Source& source) const {
  std::vector<PortInfo> inputs = {{supplied_inputs.front(), DType::kInt64, Shape::UnknownRank()}};
  for (const PortInfo& input : source.inputs()) {
    if (std::count(supplied_inputs.begin(), supplied_inputs.end(), input.name) == 0) {
      inputs.push_back(input);
    }
  }
  return inputs;
}

void DecoderFlags::SetPrompt(const Tensor& tokens) {
  const TensorView view = ViewOf(tokens);
  const bool is_one_row = view.rank() < 2 || (view.rank() == 2 && view.shape[0] == 1);
  if (!IsInteger(view.dtype) || !is_one_row || view.count() == 0) {
    ThrowInvalid("input '{}' is the prompt, which must be one row of token ids, but it is {}",
                 supplied_inputs.front(), TypeAndShape(view.dtype, view.shape));
  }
  for (int64_t index = 0; index < view.count(); ++index) work.prompt.push_back(view.IntAt(index));
}

void DecoderFlags::AddTo(BuildOptions& options, const Source& source) const {
  options.decoder = true;
  if (options.context != 0 || source.is_compiled()) return;
  const DecodeOptions counts = WithTokenCounts(work, 0);
  const int64_t needed = counts.prompt_tokens + counts.new_tokens;
  if (use != DecoderUse::kCompile || needed > kUsualContext) options.context = needed;
}

}  // namespace lamina::cli
