// Registers an operator that Lamina lacks, then compiles, saves, loads, profiles and runs a model
// that uses it. com.example.RunningMedian filters the last axis, with a window of `width` elements.

#include <lamina/report.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

namespace {

int64_t Width(const lamina::OperatorCall& call) { return call.Int("width", 3); }

std::vector<lamina::TensorType> InferMedian(const lamina::OperatorCall& call) {
  const lamina::TensorType input = call.input_type(0);
  if (input.dtype != lamina::DType::kFloat32 || input.shape == lamina::Shape()) {
    throw std::invalid_argument("the input must be float32, and not a scalar");
  }
  if (Width(call) < 1 || Width(call) > 1001 || Width(call) % 2 == 0) {
    throw std::invalid_argument("the width must be odd, and from 1 to 1001");
  }
  return {input};
}

void RunMedian(const lamina::OperatorCall& call) {
  const lamina::Tensor input = call.input(0);
  const std::span<const float> from = input.values<float>();
  const std::span<float> to = call.output(0).values<float>();
  const int64_t length = input.shape().back();
  const int64_t width = Width(call);
  auto* window = reinterpret_cast<float*>(call.workspace().data());
  for (int64_t line = 0; line < std::ssize(from); line += length) {
    for (int64_t x = 0; x < length; ++x) {
      for (int64_t tap = 0; tap < width; ++tap) {
        window[tap] = from[line + std::clamp<int64_t>(x + tap - width / 2, 0, length - 1)];
      }
      std::nth_element(window, window + width / 2, window + width);
      to[line + x] = window[width / 2];
    }
  }
}

int64_t MedianWorkspaceBytes(const lamina::OperatorCall& call) {
  return Width(call) * static_cast<int64_t>(sizeof(float));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fprintf(stderr, "usage: custom_operator MODEL.onnx MODEL.lam INPUT.npy OUTPUT.npy\n");
    return 2;
  }
  try {
    lamina::OperatorRegistry operators;
    operators.Add({.name = "com.example.RunningMedian",
                   .attributes = {"width"},
                   .infer = InferMedian,
                   .run = RunMedian,
                   .workspace_bytes = MedianWorkspaceBytes});
    lamina::Build(lamina::Source::Open(argv[1], operators)).Save(argv[2]);

    lamina::Module module(lamina::Program::Load(argv[2], operators));
    module.SetInput(module.program().inputs()[0].name, lamina::ReadNpy(argv[3]));
    std::fputs(lamina::Profile(module, {.runs = 20}).Render().c_str(), stdout);
    module.Run();
    lamina::WriteNpy(argv[4], module.GetOutput(0));
  } catch (const lamina::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
