#pragma once

#include "base/file.h"
#include "base/function_ref.h"
#include "program/program.h"

namespace lamina {

inline constexpr int kProgramFormatVersion = 1;

bool LooksLikeProgram(std::span<const std::byte> image);

// Decodes a .lam image. Weights stay where they are, in `image`. The result is not yet verified.
ProgramDef ReadProgram(const SharedBytes& image);

// Passes the image to `write` piece by piece. The same program always gives the same bytes.
void WriteProgram(const ProgramDef& program, FunctionRef<void(std::span<const std::byte>)> write);

}  // namespace lamina
