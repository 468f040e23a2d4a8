#pragma once

#include <string>

#include "program/format/program_file.h"

namespace lamina {

// The bytes of the program's .lam file.
inline std::string ImageOf(const ProgramDef& program) {
  std::string image;
  WriteProgram(program, [&](std::span<const std::byte> bytes) {
    image.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  });
  return image;
}

}  // namespace lamina
