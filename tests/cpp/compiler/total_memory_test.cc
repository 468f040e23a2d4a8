#include "program/plan/total_memory.h"

#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "compiler/allocation_count.h"
#include "compiler/memory_testing.h"
#include "error_of.h"
#include "program/image_of.h"
#include "program/plan/plan_arena.h"

namespace lamina {
namespace {

using namespace memory_testing;
using testing::HasSubstr;

int64_t TotalOf(const ProgramDef& program) {
  return PlannedTotal(program, *program.plan).total_bytes();
}

int64_t SmallestTotalIn(const std::string& message) {
  return std::stoll(message.substr(message.find('(', message.find("smallest total")) + 1));
}

// Three stages of a residual network, whose Winograd weights would dwarf its arena.
ProgramDef CompileStages(const CompileOptions& options) {
  Network network;
  Value* x = network.Input({1, 3, 56, 56});
  for (const int64_t channels : {40, 96, 256})
    x = network.Conv(network.Conv(x, channels, 3, 2), channels, 3);
  return network.Compile({network.Conv(x, 10, 1)}, options);
}

CompileOptions ForTarget(Target target) { return {.processor = Processor::Usual(target)}; }

TEST(TotalMemory, CoversWhatALoadedProgramHolds) {
  std::vector<std::string> images = {
      ImageOf(CompileInvertedResiduals({.memory_budget_bytes = 600'000}))};
  for (uint32_t seed = 0; seed < 10; ++seed)
    images.push_back(ImageOf(CompileRandomNetwork(seed, {})));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(LAMINA_FIXTURES)) {
    if (entry.path().extension() == ".lam") images.emplace_back(MapFile(entry.path()).text());
  }
  BuiltInRegistry();
  ThreadPool pool(1);
  int checked = 0;
  for (const std::string& image : images) {
    const SharedBytes file = CopyBytes(image);
    const int64_t before = AllocatedBytes();
    const auto program = Verify(ReadProgram(file));
    if (!program->def().plan || program->def().device != DeviceKind::kCpu) continue;
    const auto executor = MakeExecutor(program, ExecutorKind::kGraph, pool);
    const int64_t held = AllocatedBytes() - before + std::ssize(image);
    const TotalMemory total = PlannedTotal(program->def(), PlanForThreads(program->def(), 1));
    int64_t input_bytes = 0;
    for (const Tensor& input : SeededInputs(program->def())) input_bytes += input.size_bytes();
    EXPECT_LE(held + input_bytes, total.total_bytes()) << program->def().model_name;
    EXPECT_LE(total.total_bytes() - held - input_bytes, total.runtime_bytes * 3 / 4)
        << program->def().model_name;
    ++checked;
  }
  EXPECT_GE(checked, 35);
}

TEST(TotalMemory, EveryBudgetFromTheSmallestUpIsMetWithTheSameResults) {
  CompileOptions options = ForTarget(Target::kX86V3);
  const std::vector<float> expected = RunTwice(CompileStages(options), ExecutorKind::kGraph);
  options.total_memory_bytes = 0;
  const std::string refusal = ErrorOf([&] { CompileStages(options); });
  EXPECT_THAT(refusal, HasSubstr("the largest weights are those of layer '5'"));
  const int64_t smallest = SmallestTotalIn(refusal);
  options.total_memory_bytes = smallest - 1;
  EXPECT_THROW(CompileStages(options), BudgetError);

  std::set<int64_t> constant_sizes;
  for (const int64_t spare : {0, 50'000, 200'000, 1'000'000, 2'500'000, 100'000'000}) {
    options.total_memory_bytes = smallest + spare;
    const ProgramDef program = ReadProgram(CopyBytes(ImageOf(CompileStages(options))));
    EXPECT_LE(TotalOf(program), smallest + spare);
    constant_sizes.insert(ConstantBytes(program));
    EXPECT_LT(RelativeError(RunTwice(program, ExecutorKind::kGraph), expected), 1e-4);
  }
  EXPECT_GE(constant_sizes.size(), 4) << "spare bytes should buy faster packings";
}

TEST(TotalMemory, RandomNetworksMeetTheTotalThatTheirErrorOffers) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    const int64_t smallest =
        SmallestTotalIn(ErrorOf([&] { CompileRandomNetwork(seed, {.total_memory_bytes = 0}); }));
    const ProgramDef plain = CompileRandomNetwork(seed, {});
    EXPECT_LE(smallest, TotalOf(plain));
    const int64_t budget = (smallest + TotalOf(plain)) / 2;
    const ProgramDef fitted = CompileRandomNetwork(seed, {.total_memory_bytes = budget});
    EXPECT_LE(TotalOf(fitted), budget);
    EXPECT_LT(RelativeError(RunTwice(fitted, ExecutorKind::kGraph),
                            RunTwice(plain, ExecutorKind::kGraph)),
              1e-4);
  }
}

TEST(TotalMemory, CombinesWithTheArenasBudgetAndHoldsOnMoreThreads) {
  CompileOptions options = {.memory_budget_bytes = 200'000, .total_memory_bytes = 100'000'000};
  EXPECT_LE(CompileStages(options).plan->arena_bytes, 200'000);
  options.memory_budget_bytes = 1;
  EXPECT_THAT(ErrorOf([&] { CompileStages(options); }),
              HasSubstr("no plan fits the memory budget"));

  options = {.total_memory_bytes = 100'000'000};
  options.total_memory_bytes = TotalOf(CompileStages(options));
  const ProgramDef program = CompileStages(options);
  EXPECT_THAT(ErrorOf([&] { PlanForThreads(program, 16); }), HasSubstr("the total takes"));
}

TEST(Packings, PreferringSizeNeverGrowsTheWeights) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    const ProgramDef small = CompileRandomNetwork(seed, {.prefers_size = true});
    const ProgramDef plain = CompileRandomNetwork(seed, {.reference_kernels = true});
    EXPECT_LE(ConstantBytes(small), std::max(*small.source_constant_bytes, ConstantBytes(plain)));
    for (const Call& call : small.calls) {
      EXPECT_FALSE(call.op == "lamina.Conv" && call.variant == &ReferenceVariant());
    }
    EXPECT_LT(
        RelativeError(RunTwice(small, ExecutorKind::kGraph), RunTwice(plain, ExecutorKind::kGraph)),
        1e-4);
  }
}

TEST(Packings, GrowOnlyWhereTheTimeIsWorthTheBytes) {
  // On 7x7 pixels, tiles of four would be ARM's fastest, with weights four times the size.
  CompileOptions arm = ForTarget(Target::kAarch64);
  const auto last_window = [](const ProgramDef& program) {
    return std::find_if(program.calls.begin(), program.calls.end(),
                        [](const Call& call) { return call.provenance.name == "5"; })
        ->variant->id;
  };
  EXPECT_EQ(last_window(CompileStages(arm)), "conv.winograd2");
  arm.total_memory_bytes = int64_t{1} << 30;
  EXPECT_EQ(last_window(CompileStages(arm)), "conv.winograd4");
}

TEST(Packings, AWeightWithSeveralUsesIsStoredOnce) {
  // Alone, the three would want tiles of four, a direct kernel, and one with a stride.
  Network network;
  Value* weights = network.Weights({64, 64, 3, 3});
  Value* large =
      network.Op("Conv", {network.Input({1, 64, 40, 40}), weights}, {{"pads", Ints(4, 1)}});
  Value* small = network.Op("Relu", {network.Op("Conv", {network.Input({1, 64, 4, 4}), weights})});
  Value* strided = network.Op("Conv", {large, weights}, {{"strides", Ints(2, 2)}});
  const CompileOptions options{.processor = Processor::Usual(Target::kX86V4)};
  EXPECT_EQ(ConstantBytes(network.Compile({small, strided}, options)), 64 * 64 * 9 * 4);
}

TEST(Packings, SizesAloneGiveTheSameTotalButCannotRunOrBeWritten) {
  const ProgramDef described = CompileStages({.packed_sizes_only = true});
  EXPECT_EQ(TotalOf(described), TotalOf(CompileStages({})));
  EXPECT_THAT(ErrorOf([&] { ImageOf(described); }), HasSubstr("has no weights"));
  EXPECT_THAT(ErrorOf([&] { RunTwice(described, ExecutorKind::kVm); }),
              HasSubstr("has no weights"));
}

}  // namespace
}  // namespace lamina
