#pragma once

#include <optional>

#include "cli/commands.h"
#include "lamina/compiler.h"
#include "lamina/decoding.h"

namespace lamina::cli {

// What a command does with a decoder when none of the decoder's options is given.
enum class DecoderUse : uint8_t {
  kRun,      // Decodes, with a context for the prompt and the new tokens.
  kCompile,  // Compiles it as one, with the usual context.
  kIfAsked,  // Takes it as any other model.
};

// What a command line says about running its model as a decoder.
struct DecoderFlags {
  // Nothing if the model is to run as any other: it is no decoder, or the command line handles its
  // cache, masks or shapes itself.
  static std::optional<DecoderFlags> Read(const Arguments& arguments, const Source& source,
                                          DecoderUse use);

  // The model's inputs that are left to the other options. The tokens may have any shape there.
  std::vector<PortInfo> OwnInputs(const Source& source) const;
  void SetPrompt(const Tensor& tokens);
  void AddTo(BuildOptions& options, const Source& source) const;

  DecoderUse use = DecoderUse::kRun;
  bool is_asked = false;                     // By an option, and not only by the model's form.
  std::vector<std::string> supplied_inputs;  // As Source::decoder_inputs.
  DecodeOptions work;
};

}  // namespace lamina::cli
