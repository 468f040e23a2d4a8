// A runtime with only what one stored program calls. Its test looks at what was linked.

#include <cstdio>

#include "kernels/cpu/families.h"
#include "ops/families/families.h"
#include "program/format/program_file.h"
#include "runtime/executor.h"

int main(int /*argc*/, char** argv) {
  using namespace lamina;
  auto registry = std::make_shared<Registry>();
  for (const auto family : {MatrixOps(), ReshapeOps(), SlicingOps()}) registry->Add(family);
  for (const auto family : {cpu::MatMulVariants(), cpu::MovementVariants()}) registry->Add(family);
  try {
    const auto program = Verify(ReadProgram(MapFile(argv[1]), registry));
    std::vector<Tensor> inputs;
    std::vector<TensorView> views;
    for (const Port& port : program->def().inputs) {
      const TensorDef& tensor = program->def().tensors[port.tensor];
      views.push_back(ViewOf(inputs.emplace_back(Tensor::Zeros(tensor.dtype, tensor.shape))));
      for (float& value : inputs.back().values<float>()) value = 1;
    }
    ThreadPool pool(1);
    const auto executor = MakeExecutor(program, ExecutorKind::kGraph, pool);
    executor->Run(views, nullptr, {});
    std::printf("%g\n", executor->outputs()[0].DoubleAt(0));
  } catch (const Error& error) {
    std::puts(error.what());
  }
}
