#include "compiler/cost/cost_model.h"

#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include "compiler/memory_testing.h"
#include "error_of.h"
#include "import/importers.h"
#include "program/image_of.h"

namespace lamina {
namespace {

using namespace memory_testing;
using testing::HasSubstr;

const CompileOptions kForAvx2 = {.processor = Processor::Usual(Target::kX86V3)};

// Layer "1" is the 3x3 convolution, for which Winograd is estimated to be fastest.
LoweredProgram LowerConvolutions() {
  Network network;
  Value* x = network.Conv(network.Input({1, 3, 32, 32}), 32, 1);
  return OptimizeAndLower(network.Finish({network.Conv(network.Conv(x, 32, 3), 2, 1)}), kForAvx2);
}

const Call& CallOfLayer(const ProgramDef& program, std::string_view layer) {
  return *std::find_if(program.calls.begin(), program.calls.end(), [&](const Call& call) {
    return call.provenance.name == layer && !call.provenance.layers.empty();
  });
}

const Variant* ConvVariant(std::string_view id) {
  return BuiltInRegistry()->FindVariant(id, "lamina.Conv", 1);
}

class KernelChoiceTest : public testing::Test {
 protected:
  void Measure(const KernelChoice& choice, double ns) {
    CallOperands operands(lowered_.program, CallOfLayer(lowered_.program, "1"));
    options_.measured_times.Record(operands.operation(), choice, ns);
  }

  // As read back from its file.
  ProgramDef Stored() const {
    return ReadProgram(CopyBytes(ImageOf(Finish(ChooseAndPlan(lowered_, options_), options_))));
  }
  std::string_view Chosen() const { return CallOfLayer(Stored(), "1").variant->id; }

  LoweredProgram lowered_ = LowerConvolutions();
  CompileOptions options_ = kForAvx2;
};

TEST_F(KernelChoiceTest, CandidatesHaveTimeWorkspaceAndStoredBytes) {
  std::map<std::string_view, Candidate> by_id;
  const auto candidates =
      CostModel(options_).Candidates(lowered_.program, CallOfLayer(lowered_.program, "1"));
  for (const Candidate& candidate : candidates) by_id[candidate.choice.variant->id] = candidate;
  EXPECT_EQ(candidates.front().choice.variant->id, "conv.winograd4");
  EXPECT_EQ(candidates.back().choice.variant->id, "reference");
  EXPECT_EQ(by_id["conv.direct"].stored_bytes, 9 * 32 * 32 * 4);
  EXPECT_EQ(by_id["conv.winograd4"].stored_bytes, 36 * 32 * 32 * 4);
  EXPECT_LT(by_id["conv.winograd4"].ns, by_id["conv.direct"].ns);
  EXPECT_GT(by_id["conv.winograd4"].workspace_bytes, by_id["conv.direct"].workspace_bytes);
}

TEST_F(KernelChoiceTest, MeasurementsReplaceEstimates) {
  const std::vector<float> expected = RunTwice(Stored(), ExecutorKind::kGraph);
  Measure({ConvVariant("conv.winograd4")}, 1e9);
  EXPECT_EQ(Chosen(), "conv.winograd2");
  Measure({ConvVariant("conv.direct")}, 100);
  EXPECT_EQ(Chosen(), "conv.direct");
  Measure({&ReferenceVariant()}, 10);
  EXPECT_EQ(Chosen(), "reference");
  EXPECT_LT(RelativeError(RunTwice(Stored(), ExecutorKind::kGraph), expected), 1e-5);
}

TEST_F(KernelChoiceTest, ParametersAreStoredAndNeedTheSecondFormat) {
  const ProgramDef plain = Stored();
  EXPECT_EQ(ImageOf(plain)[8], 1);

  const KernelParameters small_blocks = {{"block_tiles", 12}};
  Measure({ConvVariant("conv.winograd4"), small_blocks}, 1);
  const ProgramDef tuned = Stored();
  EXPECT_EQ(ImageOf(tuned)[8], 2);
  EXPECT_EQ(CallOfLayer(tuned, "1").parameters, small_blocks);
  EXPECT_LT(tuned.plan->arena_bytes, plain.plan->arena_bytes);
  for (const ExecutorKind kind : {ExecutorKind::kGraph, ExecutorKind::kVm}) {
    EXPECT_LT(RelativeError(RunTwice(tuned, kind), RunTwice(plain, kind)), 1e-5);
  }

  options_.newest_format = 1;
  EXPECT_EQ(ImageOf(Stored()), ImageOf(plain));

  ProgramDef damaged = tuned;
  for (Call& call : damaged.calls) {
    if (!call.parameters.empty()) call.parameters["block_tiles"] = 0;
  }
  EXPECT_THAT(ErrorOf([&] { Verify(damaged); }), HasSubstr("cannot take block_tiles=0"));
}

TEST_F(KernelChoiceTest, OverridesHoldEvenAgainstABudget) {
  options_.kernel_overrides["1"] = {"conv.winograd2"};
  EXPECT_EQ(Chosen(), "conv.winograd2");
  options_.memory_budget_bytes = 0;
  options_.memory_budget_bytes = SmallestArenaIn(ErrorOf([&] { Stored(); }));
  EXPECT_EQ(Chosen(), "conv.winograd2");
  options_.kernel_overrides.clear();
  options_.memory_budget_bytes = 0;
  options_.memory_budget_bytes = SmallestArenaIn(ErrorOf([&] { Stored(); }));
  EXPECT_EQ(Chosen(), "conv.direct");
}

TEST_F(KernelChoiceTest, BadOverridesAreNamed) {
  const auto refusal = [&](const std::string& layer, const KernelOverride& forced) {
    options_.kernel_overrides = {{layer, forced}};
    return ErrorOf([&] { Stored(); });
  };
  EXPECT_THAT(refusal("1", {"conv.depthwise"}), HasSubstr("choose among conv.winograd4, "));
  EXPECT_THAT(refusal("1", {"conv.direct", {{"block_tiles", 12}}}), HasSubstr("cannot take"));
  EXPECT_THAT(refusal("9", {"conv.direct"}), HasSubstr("no kernel computes a layer called '9'"));
}

TEST(ProcessorTest, FeaturesGuideTheChoice) {
  const std::string path = LAMINA_FIXTURES "/format-1/quantized_winograd/model.onnx";
  const auto uses_winograd = [&](std::string_view target) {
    const ProgramDef program =
        Compile(ImportOnnx(MapFile(path), path), {.processor = Processor::Parse(target)});
    return std::any_of(program.calls.begin(), program.calls.end(),
                       [](const Call& call) { return call.variant->id == "int8.winograd"; });
  };
  EXPECT_TRUE(uses_winograd("x86-64-v3"));
  EXPECT_FALSE(uses_winograd("x86-64-v3+avxvnni"));
  EXPECT_FALSE(uses_winograd("x86-64-v4"));
  EXPECT_EQ(ErrorOf([] { Processor::Parse("aarch64+avxvnni"); }),
            "the target aarch64 has no feature 'avxvnni'; it has dotprod, i8mm, fp16");
  EXPECT_EQ(Processor::Parse("llvm -mtriple=aarch64-linux-gnu -mattr=+neon").ToString(), "aarch64");
}

TEST(Stages, ACloneCompilesAsItsOriginalAndLeavesItAlone) {
  std::vector<std::unique_ptr<Model>> models;
  for (uint32_t seed = 0; seed < 20; ++seed) models.push_back(RandomModel(seed));
  for (const std::string name : {"control_flow", "quantized", "products", "open_shapes"}) {
    const std::string path = LAMINA_FIXTURES "/format-1/" + name + "/model.onnx";
    models.push_back(ImportOnnx(MapFile(path), path));
  }
  for (std::unique_ptr<Model>& model : models) {
    const std::string from_clone = ImageOf(Compile(model->Clone(), {}));
    EXPECT_TRUE(from_clone == ImageOf(Compile(std::move(model), {})));
  }
}

}  // namespace
}  // namespace lamina
