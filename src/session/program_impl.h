#pragma once

#include <functional>

#include "base/tensor/ports.h"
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
};

struct Program::Impl {
  const ProgramDef& def() const { return verified->def(); }

  std::shared_ptr<const VerifiedProgram> verified;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::function<Program(Twin)> build_twin;  // Empty for a program that was loaded.
  InputHints hints;
};

// Verifies `def`.
Program MakeProgram(ProgramDef def, std::function<Program(Twin)> build_twin = nullptr,
                    InputHints hints = {});

// Reads and verifies a .lam image. `path` is for messages, and may be empty.
Program LoadProgram(const SharedBytes& image, const std::string& path,
                    const OperatorRegistry& operators);

}  // namespace lamina
