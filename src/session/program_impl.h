#pragma once

#include <functional>

#include "base/ports.h"
#include "lamina/program.h"
#include "program/verify/verify.h"

namespace lamina {

// Other compilations of one model, with the same options otherwise.
enum class Twin : uint8_t { kUnfused, kReference };

struct Program::Impl {
  const ProgramDef& def() const { return verified->def(); }

  std::shared_ptr<const VerifiedProgram> verified;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> outputs;
  std::function<Program(Twin)> build_twin;  // Empty for a program that was loaded.
};

// Verifies `def`.
Program MakeProgram(ProgramDef def, std::function<Program(Twin)> build_twin = nullptr);

// Reads and verifies a .lam image. `path` is for messages, and may be empty.
Program LoadProgram(const SharedBytes& image, const std::string& path,
                    const OperatorRegistry& operators);

}  // namespace lamina
