#include <gtest/gtest.h>

#include <cstdlib>

#include "compiler/compile.h"
#include "session/model_inputs.h"
#include "session/program_impl.h"

#include "../compiler/allocation_count.h"

namespace lamina {
namespace {

// sum_out = x + sum_in, and y = sum_in * sum_out, which needs the old value after the new.
ProgramDef CompileRunningSum() {
  auto model = std::make_unique<Model>();
  Value* x = model->NewValue("x", DType::kFloat32, {4});
  Value* before = model->NewValue("sum_in", DType::kFloat32, {4});
  Value* after = model->NewValue("sum_out");
  Value* y = model->NewValue("y");
  model->main.inputs = {x, before};
  model->main.Insert(nullptr, "Add", {x, before}, {after})->provenance = {"add", {"add"}};
  model->main.Insert(nullptr, "Mul", {before, after}, {y})->provenance = {"mul", {"mul"}};
  model->layers = {{"add", "Add"}, {"mul", "Mul"}};
  model->main.sink().SetInputs({y, after});
  model->output_names = {"y", "sum_out"};
  return Compile(std::move(model), {.asked = {.carry_auto = true}});
}

TEST(StateTest, TheVerifierRefusesStatesThatDoNotFit) {
  const ProgramDef sound = CompileRunningSum();
  EXPECT_NO_THROW(Verify(sound));
  const std::vector<void (*)(ProgramDef&)> damages = {
      [](ProgramDef& program) { program.states[0].input = 2; },
      [](ProgramDef& program) { program.states[0].input = 0; },
      [](ProgramDef& program) { program.states[0].output = 0; },
      [](ProgramDef& program) { program.states[0].is_planned = false; },
      [](ProgramDef& program) { program.states.push_back(program.states[0]); },
      [](ProgramDef& program) {
        std::vector<Placement>& placements = program.plan->placements;
        placements[program.calls.front().outputs[0]] = placements[program.inputs[1].tensor];
      }};
  for (const auto damage : damages) {
    ProgramDef program = sound;
    damage(program);
    EXPECT_THROW(Verify(program), Error);
  }
}

TEST(StateTest, IsReadWrittenAndReset) {
  Module module(MakeProgram(CompileRunningSum()), {.threads = 1});
  const float twos[] = {2, 2, 2, 2};
  const Tensor two = Tensor::Copy(DType::kFloat32, {4}, twos);
  module.SetInput("x", two);
  module.SetState("sum_in", two);
  module.Run();
  module.Run();
  EXPECT_EQ(module.GetOutput("y").values<float>()[0], 4 * 6);
  EXPECT_EQ(module.GetState("sum_in").values<float>()[0], 6);
  module.ResetState();
  module.Run();
  EXPECT_EQ(module.GetState("sum_in").values<float>()[0], 2);
}

TEST(StateTest, SileroAllocatesNothingOverASequence) {
  const char* data = std::getenv("LAMINA_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "LAMINA_TEST_DATA does not name the public models";
  const Source source = Source::Open(std::string(data) + "/models/silero_vad.onnx");
  const int64_t hertz = 16000;
  const Tensor rate = Tensor::Copy(DType::kInt64, {}, &hertz);
  for (const bool rate_is_constant : {false, true}) {
    BuildOptions options{.shapes = {{"input", {1, 576}}, {"state", {2, 1, 128}}},
                         .carry_auto = true};
    if (rate_is_constant) options.constants["sr"] = rate;
    Module module(Build(source, options), {.threads = 1});
    EXPECT_EQ(module.program().executor(), rate_is_constant ? "graph" : "vm");
    if (!rate_is_constant) module.SetInput("sr", rate);
    module.SetInputSequence("input", SeededTensor(DType::kFloat32, {5, 1, 576}, 0, 1));
    module.Run();
    module.Run();
    const int64_t allocations = AllocationCount();
    for (int run = 0; run < 10; ++run) module.Run();
    EXPECT_EQ(AllocationCount(), allocations);
  }
}

}  // namespace
}  // namespace lamina
