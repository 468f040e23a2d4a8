#pragma once

#include <functional>

#include "base/tensor/ports.h"
#include "base/watched_file.h"
#include "lamina/program.h"
#include "program/verify/verify.h"

namespace lamina {

// Other compilations of one model, with the same options otherwise.
enum class Twin : uint8_t { kUnfused, kReference };

using ShapesByInput = std::map<std::string, Shape>;

// What a build knew about the inputs. A .lam file does not keep it.
struct InputHints {
  std::vector<int64_t> image_size;  // From the model's metadata: a height and a width.
  ShapesByInput assumed_shapes;     // They are compiled in, but the user did not give them.
  // Those whose defaults are compiled in, and the same program with one of them as its last input.
  std::vector<PortInfo> inputs_with_defaults;
  std::function<Program(const std::string& name)> build_with_input;
  std::function<Program()> build_decoder;  // The same model, with BuildOptions::decoder.
  // For a decoder with a total budget: finds the longest context that compiles within it.
  std::function<int64_t(int64_t estimate, int64_t cache_bytes_per_token)> find_longest_context;
};

struct Program::Impl {
  const ProgramDef& def() const { return verified->def(); }
  // What is read or computed from the weights counts only if this passes afterwards.
  void RequireUnchanged() const {
    if (file != nullptr) file->RequireUnchanged();
  }

  std::shared_ptr<const WatchedFile> file;  // That it was loaded from, if any.
  std::shared_ptr<const VerifiedProgram> verified;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::vector<State> states;  // Those of `def`, and any that a .lam file will not keep.
  std::function<Program(Twin)> build_twin;  // Empty for a program that was loaded.
  InputHints hints;
};

// Verifies `def`.
Program MakeProgram(ProgramDef def, std::function<Program(Twin)> build_twin = nullptr,
                    InputHints hints = {});

// The same program, whose modules also carry these.
Program WithStates(const Program& program, const std::vector<State>& states);

// Reads and verifies a .lam file. `path` is for messages.
Program LoadProgram(const std::shared_ptr<const WatchedFile>& file, const std::string& path,
                    const OperatorRegistry& operators);

}  // namespace lamina
