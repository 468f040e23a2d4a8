#include <gmock/gmock-matchers.h>
#include <gtest/gtest.h>

#include "base/file.h"
#include "compiler/allocation_count.h"
#include "compiler/memory_testing.h"
#include "error_of.h"
#include "program/bounded/pack_vm_plan.h"
#include "program/image_of.h"

namespace lamina {
namespace {

using namespace memory_testing;
using testing::HasSubstr;

constexpr int64_t kAnyBudget = int64_t{1} << 40;

CompileOptions WithRanges(std::vector<DimRange> ranges, std::optional<int64_t> budget = {}) {
  CompileOptions options{.memory_budget_bytes = budget};
  options.asked.shape_ranges["input0"] = std::move(ranges);
  return options;
}

// One block of a transformer, on [1, tokens, 32].
ProgramDef CompileEncoder(const CompileOptions& options) {
  Network network;
  Value* x = network.Op("Tanh", {network.Input({1, kUnknownDim, 32})});
  const auto dense = [&](Value* input, int64_t columns) {
    return network.Op("MatMul", {input, network.Weights({input->shape[2], columns})});
  };
  Value* keys = network.Op("Transpose", {dense(x, 32)}, {{"perm", Ints{0, 2, 1}}});
  Value* scores = network.Op("Softmax", {network.Op("MatMul", {dense(x, 32), keys})});
  x = network.Op("Add", {x, network.Op("MatMul", {scores, dense(x, 32)})});
  x = network.Op("LayerNormalization", {x, network.Weights({32})});
  x = network.Op("Add", {x, dense(network.Op("Relu", {dense(x, 128)}), 32)});
  return network.Compile({x}, options);
}

ProgramDef CompileSegmenter(const CompileOptions& options) {
  Network network;
  Value* x = network.Conv(network.Input({1, 3, kUnknownDim, kUnknownDim}), 16, 3);
  Value* y = network.Conv(network.Op("Relu", {network.Conv(x, 16, 3)}), 16, 3, 1, 16);
  Value* both = network.Op("Concat", {x, network.Op("Add", {x, y})}, {{"axis", int64_t{1}}});
  return network.Compile({network.Conv(both, 2, 1)}, options);
}

class Runner {
 public:
  explicit Runner(const ProgramDef& program, int threads = 1)
      : pool_(threads), executor_(MakeExecutor(Verify(program), program.executor, pool_)) {}

  // Gives the number of allocations.
  int64_t Run(const Shape& shape) {
    Tensor input = Tensor::Uninitialized(DType::kFloat32, shape);
    int count = 0;
    for (float& value : input.values<float>()) value = static_cast<float>(count++ % 23) / 11 - 1;
    const TensorView view = ViewOf(input);
    const int64_t before = AllocationCount();
    executor_->Run({&view, 1}, nullptr, {});
    return AllocationCount() - before;
  }

  std::vector<float> Result(const Shape& shape) {
    Run(shape);
    const TensorView& output = executor_->outputs()[0];
    return {output.as<float>(), output.as<float>() + output.count()};
  }

  int64_t reserved_bytes() const { return executor_->memory_use().reserved_bytes; }

 private:
  ThreadPool pool_;
  std::unique_ptr<Executor> executor_;
};

TEST(Ranges, NoLengthAllocatesAndEachMatchesItsFixedProgram) {
  const ProgramDef program = CompileEncoder(WithRanges({1, {1, 96}, 32}));
  Runner runner(program);
  runner.Run({1, 7, 32});
  for (int64_t length = 1; length <= 96; ++length) {
    ASSERT_EQ(runner.Run({1, length, 32}), 0) << length;
  }
  EXPECT_EQ(runner.reserved_bytes(), program.vm_plan->arena_bytes);
  for (const int64_t length : {1, 33, 96}) {
    const Shape shape{1, length, 32};
    const ProgramDef fixed = CompileEncoder({.shapes = {{"input0", shape}}});
    EXPECT_LT(RelativeError(runner.Result(shape), Runner(fixed).Result(shape)), 1e-5);
    if (length == 96) {
      EXPECT_LE(program.vm_plan->arena_bytes, fixed.plan->arena_bytes * 115 / 100);
    }
  }
  EXPECT_THAT(ErrorOf([&] { runner.Run({1, 97, 32}); }), HasSubstr("outside the range 1x1..96x32"));
}

// There are too many sizes for the compiler to try all. Under a budget, any excess would throw.
TEST(Ranges, ABudgetHoldsOverImagesOfAnySize) {
  const ProgramDef program = CompileSegmenter(WithRanges({1, 3, {1, 100}, {1, 90}}, kAnyBudget));
  std::mt19937 random(3);
  for (const int threads : {1, 3}) {
    Runner runner(program, threads);
    runner.Run({1, 3, 100, 90});
    for (int trial = 0; trial < 12; ++trial) {
      const Shape shape{1, 3, 1 + static_cast<int64_t>(random() % 100),
                        1 + static_cast<int64_t>(random() % 90)};
      EXPECT_EQ(runner.Run(shape), 0) << shape.ToString();
    }
    EXPECT_EQ(runner.reserved_bytes(), VmPlanForThreads(program, threads).arena_bytes);
  }
}

TEST(Ranges, ABudgetTradesWorkspace) {
  const std::vector<DimRange> ranges = {1, 3, {8, 16}, {8, 16}};
  const ProgramDef fast = CompileSegmenter(WithRanges(ranges));
  const std::string refusal = ErrorOf([&] { CompileSegmenter(WithRanges(ranges, 64)); });
  const int64_t smallest = SmallestArenaIn(refusal);
  EXPECT_LT(smallest, fast.vm_plan->arena_bytes);
  const ProgramDef small = CompileSegmenter(WithRanges(ranges, smallest));
  EXPECT_LE(small.vm_plan->arena_bytes, smallest);
  const Shape shape{1, 3, 16, 13};
  EXPECT_LT(RelativeError(Runner(small).Result(shape), Runner(fast).Result(shape)), 1e-4);
}

TEST(Ranges, AWrongBoundNeverOverruns) {
  ProgramDef program = CompileEncoder(WithRanges({1, {1, 8}, 32}));
  program.inputs[0].ranges[1].most = 64;
  const Shape shape{1, 64, 32};
  const ProgramDef fixed = CompileEncoder({.shapes = {{"input0", shape}}});
  Runner runner(program);
  EXPECT_LT(RelativeError(runner.Result(shape), Runner(fixed).Result(shape)), 1e-5);
  EXPECT_GT(runner.reserved_bytes(), program.vm_plan->arena_bytes);

  program.vm_plan->budget_bytes = program.vm_plan->arena_bytes;
  Runner budgeted(program);
  EXPECT_THAT(ErrorOf([&] { budgeted.Run(shape); }), HasSubstr("has not set aside"));
  EXPECT_EQ(budgeted.Result({1, 8, 32}), runner.Result({1, 8, 32}));
}

TEST(Ranges, LoadingChecksThePlan) {
  const ProgramDef good = CompileEncoder(WithRanges({1, {1, 8}, 32}));
  const auto error_after = [&](FunctionRef<void(VmPlan&)> damage) {
    ProgramDef program = good;
    damage(*program.vm_plan);
    return ErrorOf([&] { Verify(ReadProgram(CopyBytes(ImageOf(program)), program.registry)); });
  };
  const auto in_arena = [](VmPlan& plan, FunctionRef<void(Slot&)> damage) {
    for (Slot& slot : plan.tensors) {
      if (slot.offset_bytes >= 0 && slot.offset_bytes < plan.arena_bytes) damage(slot);
    }
  };
  EXPECT_EQ(error_after([](VmPlan&) {}), "no error");
  const std::vector<void (*)(Slot&)> slot_damages = {
      [](Slot& slot) { slot.offset_bytes = 0; },
      [](Slot& slot) { slot.offset_bytes = Slot::kNowhere; },
      [](Slot& slot) { slot.size_bytes *= 2; },
      [](Slot& slot) {
        slot = {slot.size_bytes - kAlignment, slot.offset_bytes + 4};
      }};
  for (const auto damage : slot_damages) {
    EXPECT_THAT(error_after([&](VmPlan& plan) { in_arena(plan, damage); }),
                HasSubstr("memory plan"));
  }
  EXPECT_THAT(error_after([](VmPlan& plan) { plan.output_bytes = 0; }), HasSubstr("memory plan"));
  EXPECT_THAT(error_after([](VmPlan& plan) { plan.tensors.pop_back(); }), HasSubstr("another"));
  EXPECT_THAT(error_after([](VmPlan& plan) { plan.overwritten_inputs[0] = 0; }),
              HasSubstr("overwrites an input"));
}

}  // namespace
}  // namespace lamina
