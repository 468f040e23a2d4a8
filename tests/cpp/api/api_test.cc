#include <gtest/gtest.h>

#include "compiler/compile.h"
#include "lamina/debug.h"
#include "session/model_inputs.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

// Three convolutions, each with a ReLU, called conv0 to conv2.
std::unique_ptr<Model> ThreeConvolutions() {
  auto model = std::make_unique<Model>();
  Value* value = model->NewValue("x", DType::kFloat32, {1, 4, 10, 10});
  value->in_source = true;
  model->main.inputs = {value};
  const auto add = [&](const std::string& op, const std::string& name,
                       const std::vector<Value*>& inputs) {
    value = model->NewValue(name + "_output");
    value->in_source = true;
    model->main.Insert(nullptr, op, inputs, {value})->provenance = {name, {name}};
    model->layers.push_back({name, op});
  };
  for (int i = 0; i < 3; ++i) {
    const std::string number = std::to_string(i);
    const Tensor weights = SeededTensor(DType::kFloat32, {4, 4, 3, 3}, 0, i);
    add("Conv", "conv" + number, {value, model->NewConstant("w" + number, weights)});
    add("Relu", "relu" + number, {value});
  }
  model->main.sink().SetInputs({value});
  model->output_names = {value->name};
  return model;
}

const Variant* healthy_variant = nullptr;

// The tuned kernel, but its first result is 10% too large.
class FaultyKernel final : public Kernel {
 public:
  FaultyKernel(const Operation& op, const PrepareOptions& options)
      : healthy_(healthy_variant->prepare(op, options)) {}

  void Run(const Operation& op, const RunContext& context) const override {
    healthy_->Run(op, context);
    if (!context.rows || context.rows->begin == 0) op.output(0).as<float>()[0] *= 1.1F;
  }

 private:
  std::unique_ptr<Kernel> healthy_;
};

std::vector<std::string> DepartingLayers(const Report& report) {
  std::vector<std::string> names;
  for (const CompareRow& row : report.data<CompareReport>().rows) {
    if (row.departs) names.push_back(row.name);
  }
  return names;
}

TEST(Compare, NamesTheKernelWithAPlantedFault) {
  const auto build_twin = [](Twin /*twin*/) {
    return MakeProgram(Compile(ThreeConvolutions(), {.reference_kernels = true}));
  };
  for (const std::string executor : {"graph", "vm"}) {
    for (const std::string layer : {"conv0", "conv1", "conv2", "none"}) {
      SCOPED_TRACE(testing::Message() << executor << " " << layer);
      ProgramDef program = Compile(ThreeConvolutions(), {});
      Variant faulty;
      std::vector<std::string> expected;
      for (Call& call : program.calls) {
        if (call.provenance.name != layer) continue;
        healthy_variant = call.variant;
        faulty = *call.variant;
        faulty.prepare = Prepare<FaultyKernel>;
        call.variant = &faulty;
        expected.push_back(layer);
      }
      ASSERT_EQ(expected.empty(), layer == "none");
      Module module(MakeProgram(std::move(program), build_twin),
                    {.executor = executor, .threads = 1});
      const Report report = Compare(module);
      EXPECT_EQ(DepartingLayers(report), expected);
      EXPECT_EQ(report.failure().starts_with(layer), !expected.empty());
    }
  }
}

// next = x + state
Program Accumulator() {
  auto model = std::make_unique<Model>();
  model->main.inputs = {model->NewValue("x", DType::kFloat32, {}),
                        model->NewValue("state", DType::kFloat32, {})};
  Value* next = model->NewValue("next");
  model->main.Insert(nullptr, "Add", model->main.inputs, {next})->provenance = {"add", {"add"}};
  model->layers = {{"add", "Add"}};
  model->main.sink().SetInputs({next});
  model->output_names = {"next"};
  return MakeProgram(Compile(std::move(model), {}));
}

TEST(Module, KeepsItsStateAcrossNewInputsErrorsAndMeasurements) {
  Module module(Accumulator(), {.threads = 1});
  const auto step = [&](float x) {
    module.SetInput("x", Tensor::Copy(DType::kFloat32, {}, &x));
    module.Run();
    return module.GetOutput("next").values<float>()[0];
  };
  EXPECT_THROW(module.GetOutput(0), Error);
  module.Carry("next", "state");
  EXPECT_THROW(module.Run(), Error);
  EXPECT_EQ(step(1), 1);
  EXPECT_EQ(step(2), 3);
  EXPECT_THROW(module.SetInput("x", Tensor::Zeros(DType::kFloat32, {2})), Error);
  EXPECT_EQ(step(3), 6);
  EXPECT_EQ(module.Benchmark({.repeat = 3, .number = 2}).samples_us.size(), 3);
  EXPECT_EQ(module.GetOutput(0).values<float>()[0], 6);
  EXPECT_EQ(DebugGetOutput(module, "next").values<float>()[0], 9);
  EXPECT_EQ(step(4), 10);
}

}  // namespace
}  // namespace lamina
