#include "fuzzing.h"
#include "program/program_file.h"

void Fuzz(std::string_view input) {
  lamina::VerifyAndRun(lamina::ReadProgram(lamina::CopyBytes(input)));
}
