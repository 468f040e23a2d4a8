#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>

#include "compiler/allocation_count.h"
#include "program/model_builder.h"
#include "runtime/executor.h"
#include "runtime/vm/lookahead.h"
#include "runtime/vm/memory_pool.h"

namespace lamina {
namespace {

using FloatList = std::vector<float>;

class VmTest : public testing::Test {
 protected:
  void Load(ProgramDef program) {
    vm_ = MakeExecutor(Verify(std::move(program)), ExecutorKind::kVm, pool_);
  }

  void RunLoop(int64_t trips, std::span<const float> x, Probe* probe = nullptr,
               const StopSignal& stop = {}) {
    const std::array<TensorView, 2> inputs = {{{DType::kInt64, {}, &trips}, VectorView(x)}};
    vm_->Run(inputs, probe, stop);
  }

  void RunOn(std::span<const float> x, Probe* probe = nullptr) {
    vm_->Run(std::array{VectorView(x)}, probe, {});
  }

  static TensorView VectorView(std::span<const float> x) {
    return {DType::kFloat32, {std::ssize(x)}, const_cast<float*>(x.data())};
  }

  FloatList Output(int index) const {
    const TensorView& view = vm_->outputs()[index];
    FloatList values(view.count());
    for (int64_t i = 0; i < view.count(); ++i) values[i] = static_cast<float>(view.DoubleAt(i));
    return values;
  }

  ThreadPool pool_{1};
  std::unique_ptr<Executor> vm_;
};

// Counts events, and runs every kernel twice.
struct RepeatingCounter final : Probe {
  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    ++calls[event.call];
    run();
    run();
  }
  void OnEnterFunction(FunctionId function) override {
    ++entries[function];
    stack.push_back(function);
  }
  void OnLeaveFunction(FunctionId function) override {
    EXPECT_EQ(stack.back(), function);
    stack.pop_back();
  }
  bool wants_instructions() const override { return true; }
  void OnInstruction(Opcode opcode) override { ++opcodes[static_cast<int>(opcode)]; }

  std::array<int, 7> calls{};
  std::array<int, 4> entries{};
  std::array<int, kOpcodeCount> opcodes{};
  std::vector<FunctionId> stack;
};

// Adds up the elements that appending had to move.
struct MoveCounter final : Probe {
  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    run();
    const Operation* op = event.op;
    if (op != nullptr && op->output(0).data != op->input(0).data) moved += op->input(0).count();
  }

  int64_t moved = 0;
};

TEST_F(VmTest, AppendsInLinearTime) {
  ModelBuilder b;
  Value* trips = b.Input(b.main(), DType::kInt64, {});
  Value* x = b.Input(b.main(), DType::kFloat32, {3});
  Node& loop = b.Control(b.main(), kLoopOp, {trips, nullptr, x}, {DType::kFloat32});
  Graph& body = *loop.subgraphs[0];
  b.Input(body, DType::kInt64, {});
  Value* condition = b.Input(body, DType::kBool, {});
  Value* before = b.Input(body, DType::kFloat32, {kUnknownDim});
  body.sink().SetInputs({condition, b.Op(body, "lamina.SequenceAppend", {before, x})});
  Load(b.Finish(loop.outputs()));

  MoveCounter probe;
  RunLoop(999, FloatList{1, 2, 3}, &probe);
  const FloatList values = Output(0);
  ASSERT_EQ(values.size(), 3000);
  for (size_t index = 0; index < values.size(); ++index) ASSERT_EQ(values[index], 1 + index % 3);
  EXPECT_LT(probe.moved, 2 * std::ssize(values));
}

TEST_F(VmTest, LooksAheadPastBranchesAndTheLastCall) {
  constexpr int64_t kRows = 3 << 20;
  ModelBuilder b;
  Value* rows = b.Input(b.main(), DType::kInt64, {b.Symbol("n")});
  Value* table = b.Constant<float>({1}, {0});
  Tensor numbers = Tensor::Uninitialized(DType::kFloat32, {kRows});
  std::iota(numbers.values<float>().begin(), numbers.values<float>().end(), 0.0F);
  table->SetConstant(std::move(numbers));
  Value* x = b.Op(b.main(), "Gather", {table, rows});
  for (int layer = 0; layer < 9; ++layer) {
    x = b.Op(b.main(), "Neg", {x});
    if (layer % 4 != 0) continue;
    Node& choice = b.Control(b.main(), kIfOp, {b.Constant<bool>({}, {true})}, {DType::kFloat32});
    choice.subgraphs[0]->sink().SetInputs({b.Op(*choice.subgraphs[0], "Add", {x, x})});
    choice.subgraphs[1]->sink().SetInputs({b.Op(*choice.subgraphs[1], "Abs", {x})});
    x = choice.output();
  }
  Load(b.Finish({x}));
  ASSERT_TRUE(Lookahead::IsWorthwhile(vm_->program()));

  std::array<int64_t, 3> wanted = {5, 1000, 7};
  const FloatList expected = {-40, -8000, -56};
  for (const int64_t count : {3, 3, 1, 0, 2, 3}) {
    vm_->Run(std::array{TensorView{DType::kInt64, {count}, wanted.data()}}, nullptr, {});
    EXPECT_EQ(Output(0), FloatList(expected.begin(), expected.begin() + count));
  }
}

TEST_F(VmTest, RunsABranchInsideALoop) {
  Load(BranchingLoopProgram());
  RunLoop(5, FloatList{1, 3});
  EXPECT_EQ(Output(0), (FloatList{-1, -3}));
  EXPECT_EQ(Output(1), (FloatList{2, 6, -2, -6, 2, 6, -2, -6, -1, -3}));
  EXPECT_EQ(vm_->outputs()[1].shape, (Shape{5, 2}));
  RunLoop(-1, FloatList{7});
  EXPECT_EQ(Output(0), FloatList{7});
  EXPECT_EQ(vm_->outputs()[1].count(), 0);
  RunLoop(3, {});
  EXPECT_EQ(vm_->outputs()[1].shape, (Shape{3, 0}));
}

TEST_F(VmTest, ReportsExactCountsAndSurvivesRepeatedKernels) {
  Load(BranchingLoopProgram());
  RunLoop(100, FloatList{1, 3});
  const FloatList expected = Output(1);
  RepeatingCounter probe;
  RunLoop(100, FloatList{1, 3}, &probe);
  EXPECT_EQ(Output(1), expected);
  EXPECT_EQ(probe.calls, (std::array{1, 100, 100, 100, 25, 75, 100}));
  EXPECT_EQ(probe.entries, (std::array{1, 100, 25, 75}));
  EXPECT_TRUE(probe.stack.empty());
  EXPECT_EQ(probe.opcodes[static_cast<int>(Opcode::kCall)], 200);
  EXPECT_EQ(probe.opcodes[static_cast<int>(Opcode::kReturn)], 201);
  EXPECT_EQ(probe.opcodes[static_cast<int>(Opcode::kInvoke)], 300);
  EXPECT_EQ(probe.opcodes[static_cast<int>(Opcode::kLoopTest)], 101);
}

TEST_F(VmTest, ShapesThatWereSeenOnceAllocateNothing) {
  Load(BranchingLoopProgram());
  const FloatList x(500, 1);
  const auto run_all = [&] {
    for (const size_t size : {100, 500, 3}) RunLoop(20, std::span(x).first(size));
  };
  const int64_t cold = AllocationCount();
  run_all();
  const int64_t warm = AllocationCount();
  run_all();
  EXPECT_EQ(AllocationCount(), warm);
  EXPECT_GT(warm, cold);
}

TEST_F(VmTest, MeasuresItsMemoryAndHoldsNoMoreAfterManyShapes) {
  ModelBuilder b;
  Value* x = b.Input(b.main(), DType::kFloat32, {kUnknownDim});
  Value* first = b.Op(b.main(), "Neg", {x});
  Node& call = b.Control(b.main(), kCallOp, {first}, {DType::kFloat32});
  Graph& function = *call.subgraphs[0];
  Value* view = b.Op(function, "Identity", {b.Input(function, DType::kFloat32, x->shape)});
  function.sink().SetInputs({b.Op(function, "Abs", {view})});
  Value* twice = b.Op(b.main(), "Concat", {call.output(), call.output()}, {{"axis", int64_t{0}}});
  Load(b.Finish({b.Op(b.main(), "Neg", {twice})}));

  const FloatList values(1024, 2);
  for (size_t size = 0; size <= values.size(); ++size) RunOn(std::span(values).first(size));
  EXPECT_EQ(Output(0), FloatList(2048, -2));
  const MemoryUse use = vm_->memory_use();
  EXPECT_EQ(use.function_peak_bytes, (std::vector<int64_t>{3 * 4096, 2 * 4096}));
  EXPECT_EQ(use.peak_bytes, 3 * 4096);
  EXPECT_LE(use.reserved_bytes, 4 * 4096);
}

TEST_F(VmTest, FollowsShapesThatDependOnData) {
  ModelBuilder b;
  Value* x = b.Input(b.main(), DType::kFloat32, {4});
  Value* found = b.Op(b.main(), "NonZero", {x});
  Load(b.Finish({b.Op(b.main(), "Gather", {x, found})}));
  RepeatingCounter probe;
  for (const FloatList& input : {FloatList{0, 5, 0, 6}, FloatList(4), FloatList{1, 2, 3, 4}}) {
    FloatList expected = input;
    std::erase(expected, 0);
    RunOn(input, &probe);
    EXPECT_EQ(Output(0), expected);
  }
}

TEST_F(VmTest, NamesTheLayerThatFailedAndRunsAgain) {
  ModelBuilder b;
  Value* x = b.Input(b.main(), DType::kFloat32, {kUnknownDim});
  Value* negated = b.Op(b.main(), "Neg", {x});
  Load(b.Finish({b.Op(b.main(), "Add", {negated, b.Constant<float>({2}, {10, 20})})}));
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(MessageOfError([&] { RunOn(FloatList(3)); }),
              "layer 'Add5' (Add): the shapes 3 and 2 cannot be broadcast together");
    RunOn(FloatList{1, 2});
    EXPECT_EQ(Output(0), (FloatList{9, 18}));
  }
  EXPECT_EQ(vm_->memory_use().peak_bytes, kAlignment);
  EXPECT_EQ(MessageOfError([&] {
              vm_->Run(std::array{TensorView{DType::kInt8, {0}}}, nullptr, {});
            }),
            "input 'input0' must be float32, not int8");
}

TEST_F(VmTest, ChecksShapesThatTheCompilerOnlyClaimed) {
  ModelBuilder b;
  Value* result = b.Op(b.main(), "Neg", {b.Input(b.main(), DType::kFloat32, {kUnknownDim})});
  result->shape = {2};
  Load(b.Finish({b.Op(b.main(), "Abs", {result})}));
  EXPECT_EQ(MessageOfError([&] { RunOn(FloatList(1)); }),
            "layer 'Neg2' (Neg): 'value1' has the shape 1, but was compiled as 2");
}

TEST_F(VmTest, StopsAnEndlessLoopAndRunsAgain) {
  Load(BranchingLoopProgram());
  const std::string message = MessageOfError([&] {
    RunLoop(std::numeric_limits<int64_t>::max(), FloatList{1}, nullptr, StopSignal(0.01));
  });
  EXPECT_TRUE(message.ends_with("timed out after 0.01 s")) << message;
  RunLoop(1, FloatList{1});
  EXPECT_EQ(Output(0), FloatList{2});
}

TEST_F(VmTest, FlushesDenormalsOnlyWhileItRuns) {
  Load(BranchingLoopProgram());
  volatile float tiny = std::numeric_limits<float>::denorm_min();
  RunLoop(1, FloatList{tiny});
  EXPECT_EQ(Output(0), FloatList{0});
  EXPECT_GT(tiny + tiny, 0);
}

// Each block is filled with its own mark, which any overlap would spoil.
TEST(MemoryPool, BlocksNeverOverlapAndAReplayAllocatesNothing) {
  MemoryPool pool;
  std::array<MemoryPool::Lease, 24> leases;
  std::array<int64_t, 24> sizes{};
  const auto play = [&](unsigned seed) {
    std::mt19937 random(seed);
    pool.BeginRun();
    for (int step = 0; step < 1000; ++step) {
      const size_t slot = random() % leases.size();
      const std::byte* data = leases[slot].data();
      ASSERT_EQ(std::count(data, data + sizes[slot], std::byte(slot)), sizes[slot]);
      sizes[slot] = random() % 700;
      leases[slot] = pool.Allocate(sizes[slot]);
      ASSERT_EQ(reinterpret_cast<uintptr_t>(leases[slot].data()) % kAlignment, 0U);
      std::memset(leases[slot].data(), static_cast<int>(slot), sizes[slot]);
    }
    leases = {};
    sizes = {};
    pool.EndRun();
  };
  for (unsigned seed = 0; seed < 5; ++seed) {
    play(seed);
    const int64_t before = AllocationCount();
    play(seed);
    EXPECT_EQ(AllocationCount(), before);
    EXPECT_EQ(pool.live_bytes(), 0);
  }
  EXPECT_LE(pool.reserved_bytes(), pool.peak_bytes() * 3 / 2);
}

}  // namespace
}  // namespace lamina
