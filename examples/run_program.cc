// Runs a compiled model on one input and times it. It links only the runtime, with no compiler.

#include <lamina/runtime.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fprintf(stderr, "usage: run_program MODEL.lam INPUT.npy OUTPUT.npy\n");
    return 2;
  }
  try {
    const lamina::Program program = lamina::Program::Load(argv[1]);
    lamina::Module module(program, {.threads = 1});
    module.SetInput(program.inputs().at(0).name, lamina::ReadNpy(argv[2]));
    module.Run();
    lamina::WriteNpy(argv[3], module.GetOutput(0));
    std::printf("median: %.1f us\n", module.Benchmark().median_us);
  } catch (const lamina::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
