// Compiles an ONNX model and prints its five slowest layers, here or on the machine at ADDRESS.

#include <lamina/report.h>

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::fprintf(stderr, "usage: profile_model MODEL.onnx [ADDRESS]\n");
    return 2;
  }
  try {
    const lamina::Machine machine = argc == 3 ? lamina::Connect(argv[2]) : lamina::Machine();
    const lamina::Program program =
        lamina::Build(lamina::Source::Open(argv[1]), {.machine = machine});
    lamina::Module module(program, {.machine = machine});
    const lamina::Report report = lamina::Profile(module, {.runs = 20});
    std::fputs(report.Render({.top = 5}).c_str(), stdout);
  } catch (const lamina::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
