#pragma once

#include "base/file.h"
#include "base/function_ref.h"
#include "program/program.h"

namespace lamina {

// The newest format. Every older one can be read and written too.
inline constexpr int kProgramFormatVersion = 2;
inline constexpr int kFirstFormatWithParameters = 2;
inline constexpr int kFirstFormatWithState = 2;
inline constexpr int kFirstFormatWithAnyStrips = 2;
inline constexpr int kFirstFormatWithRanges = 2;
inline constexpr int kFirstFormatWithFoldedTextures = 2;
inline constexpr int kFirstFormatWithDenormals = 2;
// The rewrite that a program lists as declined for each call that needs them, in an older format.
inline constexpr std::string_view kKeepDenormals = "keep denormals";
inline constexpr int kFirstFormatWithPortRoles = 2;

// The oldest format that holds the program, which is the one that it is written in.
int FormatVersionFor(const ProgramDef& program);

bool LooksLikeProgram(std::span<const std::byte> image);

// Decodes a .lam image. Weights stay where they are, in `image`. The result is not yet verified.
ProgramDef ReadProgram(const SharedBytes& image,
                       std::shared_ptr<const Registry> registry = BuiltInRegistry());

// Passes the image to `write` piece by piece. The same program always gives the same bytes.
void WriteProgram(const ProgramDef& program, FunctionRef<void(std::span<const std::byte>)> write);

}  // namespace lamina
