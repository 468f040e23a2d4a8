#include "fuzzing.h"
#include "program/format/program_file.h"

void Fuzz(std::string_view input) {
  lamina::VerifyAndRun(lamina::ReadProgram(lamina::CopyBytes(input)));
}
