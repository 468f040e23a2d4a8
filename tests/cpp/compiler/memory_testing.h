#pragma once

#include <random>

#include "compiler/compile.h"
#include "runtime/executor.h"

namespace lamina::memory_testing {

using Ints = std::vector<int64_t>;

// Builds a model out of ONNX operators, with seeded weights. Layers are named "0", "1", ...
class Network {
 public:
  Value* Input(const Shape& shape);
  Value* Constant(const Ints& values);
  Value* Weights(const Shape& shape);
  std::vector<Value*> Node(std::string_view op, const std::vector<Value*>& inputs, int outputs,
                           Attributes attributes = {});
  Value* Op(std::string_view op, const std::vector<Value*>& inputs, Attributes attributes = {});
  // Padded so that only the stride changes the size.
  Value* Conv(Value* x, int64_t channels, int64_t kernel, int64_t stride = 1, int64_t groups = 1);

  std::unique_ptr<Model> Finish(const std::vector<Value*>& outputs);
  ProgramDef Compile(const std::vector<Value*>& outputs, const CompileOptions& options = {});

 private:
  std::unique_ptr<Model> model_ = std::make_unique<Model>();
  std::mt19937 random_{5};
};

// Convolutions, pooling, elementwise work, views, concatenations, splits and slices, wired at
// random.
// Odd seeds give larger images, and only layers that work row by row.
ProgramDef CompileRandomNetwork(uint32_t seed, const CompileOptions& options);

std::unique_ptr<Model> RandomModel(uint32_t seed);

// A stem and three inverted residual blocks, as in MobileNetV2.
ProgramDef CompileInvertedResiduals(const CompileOptions& options);

// The size that a BudgetError's message offers instead.
inline int64_t SmallestArenaIn(const std::string& message) {
  return std::stoll(message.substr(message.rfind('(') + 1));
}

std::vector<Tensor> SeededInputs(const ProgramDef& program);
std::vector<TensorView> ViewsOf(const std::vector<Tensor>& tensors);

// Verifies the program and runs it twice on seeded inputs. Gives all the outputs' values in a row.
std::vector<float> RunTwice(const ProgramDef& program, ExecutorKind kind, Probe* probe = nullptr);

// The largest difference, as a share of the largest expected value. NaN counts as infinite.
double RelativeError(const std::vector<float>& actual, const std::vector<float>& expected);

}  // namespace lamina::memory_testing
