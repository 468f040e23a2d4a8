#include <gtest/gtest.h>

#include "program/format/program_file.h"
#include "stored_programs.h"

namespace lamina {
namespace {

TEST(StoredGpuPrograms, GiveTheirStoredResults) {
  int found = 0;
  for (const auto& path : StoredFiles(".lam")) {
    const Program program = Program::Load(path);
    if (program.device() != "opencl") continue;
    ++found;
    const double tolerance = ReadProgram(MapFile(path)).half_textures ? 1e-2 : 1e-4;
    for (const std::string executor : {"graph", "vm"}) {
      if (executor == "graph" && !program.is_static()) continue;
      for (const int threads : {1, 3}) {
        Module module(program, {.executor = executor, .threads = threads});
        ExpectStoredResults(module, path, tolerance);
      }
    }
  }
  EXPECT_GE(found, 8);
}

}  // namespace
}  // namespace lamina
