#pragma once

#include "cli/decoder_flags.h"
#include "cli/input_flags.h"
#include "lamina/compiler.h"
#include "lamina/decoder.h"

namespace lamina::cli {

// The model and everything that the options shared by the model commands say about it.
class ModelJob {
 public:
  // Reads the model and its inputs, and connects to the machine.
  explicit ModelJob(const Invocation& invocation, DecoderUse use = DecoderUse::kIfAsked);

  const Source& source() const { return source_; }
  const BuildOptions& build_options() const { return build_options_; }
  const ModuleOptions& module_options() const { return module_options_; }
  const InputFlags& inputs() const { return inputs_; }

  // Nothing unless the model is to run as a decoder. If only its form suggested that, and it does
  // not compile as one, it is taken as any other model from then on.
  std::optional<Program> BuildDecoder(bool describe_only = false);
  const DecodeOptions& decode_options() const { return decoder_->work; }

  // Finds shapes that work for the inputs that the options leave open. Later builds have them.
  void AssumeOpenShapes();

  Program Build() const { return BuildWith(build_options_); }
  // For reports that need no run.
  Program Describe() const;
  // With all inputs set. `executor`, if given, wins over the program's own.
  Module Load(const Program& program, const std::string& executor = "") const;

 private:
  Program BuildWith(const BuildOptions& options) const;
  void ReadBuildOptions();

  const Invocation& invocation_;
  Console& console_;
  Source source_;
  std::optional<DecoderFlags> decoder_;
  InputFlags inputs_;
  ModuleOptions module_options_;
  BuildOptions build_options_;
  mutable bool has_named_pairs_ = false;
};

}  // namespace lamina::cli
