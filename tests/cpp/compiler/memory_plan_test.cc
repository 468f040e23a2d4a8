// Planned bytes, for networks small enough to work out by hand.

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "compiler/memory/order_search.h"
#include "compiler/memory_testing.h"
#include "program/plan/plan_account.h"
#include "program/plan/plan_arena.h"
#include "program/verify/verify_plan.h"

namespace lamina::memory_testing {
namespace {

MemoryAccount AccountOf(const ProgramDef& program) {
  return AccountMemory(program, Verify(program)->def().plan.value());
}

std::string BudgetMessage(FunctionRef<void()> action) {
  try {
    action();
  } catch (const BudgetError& error) {
    return error.what();
  }
  return "it fits";
}

Value* Project(Network& network, Value* x, int64_t width) {
  return network.Op("MatMul", {x, network.Weights({x->shape.back(), width})});
}

TEST(MemoryPlanTest, ViewsAndInPlaceWorkShareOneBuffer) {
  Network network;
  Value* x = network.Op("Softmax", {Project(network, network.Input({16, 8}), 64)});
  x = network.Op("Tanh", {network.Op("Reshape", {x, network.Constant({64, 16})})});
  const ProgramDef program = network.Compile({Project(network, network.Op("Softmax", {x}), 2)});
  const MemoryAccount account = AccountOf(program);
  EXPECT_EQ(account.arena_bytes, 16 * 64 * 4);
  EXPECT_EQ(account.lower_bound_bytes, account.arena_bytes);
  EXPECT_EQ(account.io_bytes, (16 * 8 + 64 * 2) * 4);
  EXPECT_EQ(account.calls.front().io_bytes, (16 * 8 + 16 * 64) * 4);
  EXPECT_EQ(account.calls.front().constant_bytes, 8 * 64 * 4);
  EXPECT_EQ(account.buffer_tensors.size(), 1U);
}

TEST(MemoryPlanTest, NestedConcatenationsAreWrittenInPlace) {
  Network network;
  Value* x = network.Conv(network.Input({1, 8, 128, 128}), 16, 1);
  for (int layer = 0; layer < 3; ++layer) {
    x = network.Op("Concat", {x, network.Conv(x, 16, 1)}, {{"axis", int64_t{1}}});
  }
  const ProgramDef program =
      network.Compile({network.Op("GlobalAveragePool", {network.Conv(x, 2, 1)})});
  const MemoryAccount account = AccountOf(program);
  EXPECT_EQ(account.arena_bytes, 128 * 128 * (8 + 64) * 4);
  for (size_t call = 0; call < program.calls.size(); ++call) {
    EXPECT_TRUE(program.calls[call].op != "Concat" || account.calls[call].is_alias) << call;
  }
}

// DenseNet's exports list all earlier features again in each concatenation, and YOLO's blocks list
// both halves of a split.
TEST(MemoryPlanTest, PartsThatAreAlreadyNeighboursMoveTogether) {
  Network network;
  const Attributes channels = {{"axis", int64_t{1}}};
  Value* x = network.Conv(network.Input({1, 4, 16, 16}), 32, 1);
  std::vector<Value*> features =
      network.Node("Split", {x, network.Constant({16, 16})}, 2, channels);
  for (int layer = 0; layer < 3; ++layer) {
    features.push_back(network.Conv(layer == 0 ? features.back() : network.Op("Tanh", {x}), 16, 1));
    x = network.Op("Concat", features, channels);
  }
  const ProgramDef program = network.Compile({network.Conv(network.Conv(x, 256, 1), 2, 1)});
  const MemoryAccount account = AccountOf(program);
  for (size_t call = 0; call < program.calls.size(); ++call) {
    const std::string& op = program.calls[call].op;
    EXPECT_EQ(account.calls[call].is_alias, op == "Concat" || op == "Split") << call;
  }
  EXPECT_EQ(RunTwice(program, ExecutorKind::kGraph), RunTwice(program, ExecutorKind::kVm));
}

TEST(MemoryPlanTest, AConcatenationCopiesIfItsBufferWouldRaiseThePeak) {
  Network network;
  Value* skip = Project(network, network.Input({32, 8}), 16);
  Value* deep = Project(network, Project(network, Project(network, skip, 512), 16), 64);
  Value* joined = network.Op("Concat", {skip, deep}, {{"axis", int64_t{1}}});
  EXPECT_EQ(AccountOf(network.Compile({Project(network, joined, 2)})).arena_bytes,
            32 * (16 + 512 + 16) * 4);
}

TEST(MemoryPlanTest, BranchesRunOneAtATime) {
  Network network;
  Value* x = network.Input({32, 8});
  std::vector<Value*> branches(5, x);
  for (const int64_t width : {512, 16}) {
    for (Value*& branch : branches) branch = Project(network, branch, width);
  }
  EXPECT_EQ(AccountOf(network.Compile(branches)).arena_bytes, 32 * 512 * 4);
}

TEST(MemoryPlanTest, SmallGraphsGetTheBestOrder) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 40; ++trial) {
    OrderProblem problem;
    for (int32_t index = 0; index < 7; ++index) {
      OrderProblem::Task task{.writes = {index}};
      for (int32_t source = 0; source < index; ++source) {
        if (random() % 4 == 0) task.after.push_back(source);
      }
      task.reads = task.after;
      problem.tasks.push_back(task);
      problem.storage_bytes.push_back(1 + random() % 100);
    }
    const auto can_run = [&](const std::vector<int32_t>& order) {
      uint32_t done = 0;
      for (const int32_t task : order) {
        for (const int32_t source : problem.tasks[task].after) {
          if ((done >> source & 1) == 0) return false;
        }
        done |= 1U << task;
      }
      return done == 127;
    };
    std::vector<int32_t> order(7);
    std::iota(order.begin(), order.end(), 0);
    int64_t least = INT64_MAX;
    do {
      if (can_run(order)) least = std::min(least, PeakOfOrder(problem, order));
    } while (std::next_permutation(order.begin(), order.end()));
    order = SearchOrder(problem);
    EXPECT_TRUE(can_run(order));
    EXPECT_EQ(PeakOfOrder(problem, order), least) << trial;
  }
}

TEST(MemoryPlanTest, PoolingPastFourGibibytesIsCountedWithoutAllocating) {
  constexpr int64_t kTensorBytes = int64_t{2} * 64 * 32768 * 32768 * 4;
  Network network;
  const Attributes halve = {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}};
  Value* x = network.Op("MaxPool", {network.Input({2, 64, 32768, 32768})}, halve);
  const ProgramDef program =
      network.Compile({network.Op("AveragePool", {x}, halve)}, {.fuse = false});
  const MemoryAccount account = AccountOf(program);
  EXPECT_EQ(account.arena_bytes, kTensorBytes / 4);
  EXPECT_EQ(account.io_bytes, kTensorBytes + kTensorBytes / 16);
  EXPECT_EQ(account.calls[0].io_bytes, kTensorBytes + kTensorBytes / 4);
  EXPECT_EQ(account.calls[1].io_bytes, kTensorBytes / 4 + kTensorBytes / 16);
  EXPECT_EQ(account.calls[1].live_bytes, kTensorBytes / 4);
  ASSERT_EQ(account.peak_tensors.size(), 1U);
  EXPECT_EQ(program.tensors[account.peak_tensors[0]].name, "0:0");
}

TEST(MemoryPlanTest, AnImpossibleBudgetNamesOneThatWorks) {
  const std::string message =
      BudgetMessage([] { CompileInvertedResiduals({.memory_budget_bytes = 1024}); });
  ASSERT_NE(message.find("set by layer '"), std::string::npos) << message;
  const int64_t smallest = SmallestArenaIn(message);
  EXPECT_LT(smallest, 200 << 10);
  EXPECT_LE(AccountOf(CompileInvertedResiduals({.memory_budget_bytes = smallest})).arena_bytes,
            smallest);
}

TEST(MemoryPlanTest, AStoredPlanWithTooLittleWorkspaceIsPackedAgain) {
  Network network;
  ProgramDef program = network.Compile({network.Conv(network.Input({1, 3, 64, 64}), 8, 3)});
  const std::vector<float> expected = RunTwice(program, ExecutorKind::kGraph);
  StaticPlan& plan = program.plan.value();
  const int64_t arena_bytes = plan.arena_bytes;
  plan.buffers.at(plan.steps.at(0).workspace_buffer).size_bytes = 64;
  EXPECT_THROW(VerifyPlan(program, plan), Error);
  EXPECT_EQ(PlanForThreads(program, 1).arena_bytes, arena_bytes);
  EXPECT_EQ(RunTwice(program, ExecutorKind::kGraph), expected);
}

TEST(MemoryPlanTest, MoreThreadsReplanUnlessThatBreaksTheBudget) {
  Network network;
  ProgramDef program = network.Compile({network.Conv(network.Input({1, 3, 64, 64}), 8, 3)});
  const int64_t arena_bytes = AccountOf(program).arena_bytes;
  EXPECT_GT(PlanForThreads(program, 4).arena_bytes, arena_bytes);
  program.plan.value().budget_bytes = arena_bytes;
  ThreadPool pool(4);
  const std::string message =
      BudgetMessage([&] { MakeExecutor(Verify(program), ExecutorKind::kGraph, pool); });
  EXPECT_NE(message.find("run it with {.threads = 1}"), std::string::npos) << message;
}

}  // namespace
}  // namespace lamina::memory_testing
