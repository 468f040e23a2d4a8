#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "program/format/program_file.h"

namespace lamina {

static_assert(std::endian::native == std::endian::little, "weights are mapped as they are stored");

// As in PNG, the first and last bytes show up a transfer that took the file for text.
inline constexpr std::array<char, 8> kProgramMagic = {'\x89', 'L', 'A', 'M', 'I', 'N', 'A', '\n'};

// The start of a .lam file. The description follows at once, and then the segments.
struct ProgramFileHeader {
  std::array<char, 8> magic = kProgramMagic;
  int64_t format_version = 0;
  int64_t description_bytes = 0;
  int64_t file_bytes = 0;

  int64_t segments_offset() const {
    return RoundUp(CheckedAdd(sizeof(ProgramFileHeader), description_bytes), kAlignment);
  }
};
static_assert(sizeof(ProgramFileHeader) == 32);

}  // namespace lamina
