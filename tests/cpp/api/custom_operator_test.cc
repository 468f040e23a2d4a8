#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include "compiler/compile.h"
#include "error_of.h"
#include "lamina/report.h"
#include "session/program_impl.h"

namespace lamina {
namespace {

using testing::HasSubstr;

// Its result is how often it has run.
CustomOperator Counter(float& runs) {
  return {.name = "test.Counter",
          .infer = [](const OperatorCall& call) { return std::vector{call.input_type(0)}; },
          .run = [&runs](const OperatorCall& call) { call.output(0).values<float>()[0] = ++runs; }};
}

// Two nodes of the operator read one constant, and their results are the outputs.
Program CompileTwoNodes(CustomOperator op) {
  OperatorRegistry operators;
  operators.Add(std::move(op));
  auto model = std::make_unique<Model>();
  Value* constant = model->NewConstant("zero", Tensor::Zeros(DType::kFloat32, {1}));
  for (const std::string name : {"first", "second"}) {
    Node* node = model->main.Insert(nullptr, "test.Counter", {constant}, {model->NewValue(name)});
    node->def = operators.impl()->FindOp(node->op);
    node->provenance = {name, {name}};
    model->layers.push_back({name, node->op});
    model->main.sink().SetInput(model->main.sink().input_count(), node->output());
    model->output_names.push_back(name);
  }
  return MakeProgram(Compile(std::move(model), {.registry = operators.impl()}));
}

TEST(CustomOperators, AreNeitherFoldedNorMergedAndOutliveTheirRegistry) {
  for (const std::string executor : {"graph", "vm"}) {
    float runs = 0;
    Module module(CompileTwoNodes(Counter(runs)), {.executor = executor});
    module.Run();
    module.Run();
    EXPECT_EQ(module.GetOutput(0).values<float>()[0] + module.GetOutput(1).values<float>()[0],
              3 + 4);
  }
}

TEST(CustomOperators, TheirWorkspaceIsPlanned) {
  float runs = 0;
  CustomOperator op = Counter(runs);
  op.workspace_bytes = [](const OperatorCall&) { return 1000; };
  op.run = [](const OperatorCall& call) { EXPECT_GE(call.workspace().size(), 1000); };
  const Program program = CompileTwoNodes(op);
  EXPECT_EQ(FunctionMetadata(program)[0].workspace_bytes, 1024);
  Module(program).Run();
}

TEST(CustomOperators, TheirFaultsBecomeErrorsThatNameTheLayer) {
  float runs = 0;
  const auto fault = [&](const std::function<void(CustomOperator&)>& spoil) {
    CustomOperator op = Counter(runs);
    spoil(op);
    return ErrorOf([&] { Module(CompileTwoNodes(op)).Run(); });
  };
  const auto giving = [&](const std::vector<TensorType>& types) {
    return fault(
        [&](CustomOperator& op) { op.infer = [&](const OperatorCall&) { return types; }; });
  };
  EXPECT_THAT(giving({}), HasSubstr("'first' (test.Counter): its shape rule gives 0 outputs"));
  EXPECT_THAT(giving({{DType::kFloat32, {-1}}}), HasSubstr("leaves the shape of output 0 unknown"));
  EXPECT_THAT(fault([](CustomOperator& op) {
                op.run = [](const OperatorCall&) { throw std::runtime_error("no luck"); };
              }),
              testing::MatchesRegex("layer '(first|second)': no luck"));
  EXPECT_THAT(
      fault([](CustomOperator& op) { op.run = [](const OperatorCall& call) { call.input(1); }; }),
      HasSubstr("it has no input 1"));
  EXPECT_THAT(fault([](CustomOperator& op) { op.run = nullptr; }), HasSubstr("needs both"));
  EXPECT_THAT(fault([](CustomOperator& op) { op.name = "Relu"; }),
              HasSubstr("a domain of its own"));
  EXPECT_THAT(fault([](CustomOperator& op) { op.name = "com.microsoft.QGemm"; }),
              HasSubstr("already is an operator"));
}

}  // namespace
}  // namespace lamina
