#pragma once

#include <functional>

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

// `shape` may hold symbols, whose names are `symbols`.
PortInfo DescribePort(const std::string& name, DType dtype, const Shape& shape,
                      const std::vector<std::string>& symbols);

// "batch x 3 x 224 x 224" where the model names a dimension, and else as Shape::ToString.
std::string DeclaredShape(const PortInfo& port);

// The position of a port. Throws, listing the names, if there is none. `role` is "input" or
// "output".
int FindPort(const std::vector<PortInfo>& ports, std::string_view name, std::string_view role);

// The --shape option as a shell must see it, with 1 for each open dimension.
std::string ShapeOptionFor(const PortInfo& input);

// Throws an error that shows the --shape option to give for each of `inputs`, followed by `remedy`.
[[noreturn]] void ThrowShapesNeeded(const std::vector<PortInfo>& inputs, std::string_view remedy);

}  // namespace lamina
