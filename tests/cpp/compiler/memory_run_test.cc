// Plans are judged by running them: against the VM, which shares no memory between tensors, and
// with the arena poisoned wherever a kernel has no business.

#include <gtest/gtest.h>

#include <cstring>
#include <limits>

#include "compiler/allocation_count.h"
#include "compiler/memory/assign_storage.h"
#include "compiler/memory_testing.h"
#include "import/onnx/import.h"
#include "planner/packing.h"
#include "program/plan/plan_account.h"
#include "program/plan/plan_arena.h"
#include "program/plan/strips.h"

namespace lamina::memory_testing {
namespace {

// Strips start Winograd tiles on other rows, and may use other variants, so rounding differs.
constexpr double kRoundingError = 1e-4;

// During each kernel, fills all of the arena but its inputs with NaN. Reading outside them spoils
// the results, and writing outside the outputs and the workspace is counted.
class PoisonProbe final : public Probe {
 public:
  explicit PoisonProbe(const ProgramDef& program)
      : program_(program), plan_(program.plan.value()) {}

  int stray_writes() const { return stray_writes_; }

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    const Call& call = program_.calls[event.call];
    if (arena_ == nullptr) FindArena(event);
    if (arena_ == nullptr) return run();
    const size_t size = plan_.arena_bytes;
    std::vector<char> kept(arena_, arena_ + size);
    std::memset(arena_, 0xFF, size);
    for (const TensorId id : call.inputs) Copy(id, std::nullopt, kept.data(), arena_);
    for (const TensorId id : call.outputs) {
      if (plan_.placements[id].window_rows != 0) Copy(id, std::nullopt, kept.data(), arena_);
    }
    std::vector<char> expected(arena_, arena_ + size);
    run();
    for (const TensorId id : call.outputs) {
      Copy(id, event.rows, arena_, expected.data());
      Copy(id, event.rows, arena_, kept.data());
    }
    if (!event.workspace.empty()) std::memset(event.workspace.data(), 0xFF, event.workspace.size());
    stray_writes_ += std::memcmp(arena_, expected.data(), size) != 0 ? 1 : 0;
    std::memcpy(arena_, kept.data(), size);
  }

 private:
  int64_t Start(const Placement& placement) const {
    return plan_.buffers[placement.index].offset_bytes + placement.offset_bytes;
  }

  // The first write to the arena is at row 0, so its pointer has not moved.
  void FindArena(const CallEvent& event) {
    const Placement& placement = plan_.placements[program_.calls[event.call].outputs[0]];
    if (placement.region == Region::kArena)
      arena_ = event.op->output(0).as<char>() - Start(placement);
  }

  // Copies a tensor's bytes from one image of the arena to another.
  void Copy(TensorId id, std::optional<RowRange> rows, const char* from, char* to) const {
    if (id == kNoTensor || plan_.placements[id].region != Region::kArena) return;
    const Placement& placement = plan_.placements[id];
    const TensorDef& tensor = program_.tensors[id];
    if (placement.window_rows != 0) rows = RowRange{0, placement.window_rows};
    const int64_t begin = rows ? rows->begin * RowBytes(tensor) : 0;
    const int64_t end = rows ? rows->end * RowBytes(tensor) : TensorBytes(tensor);
    const int64_t element = ElementSize(tensor.dtype);
    const int64_t run = placement.pitch != 0 ? tensor.shape.back() * element : end - begin;
    for (int64_t at = begin; at < end; at += run) {
      const int64_t offset =
          Start(placement) + (placement.pitch != 0 ? at / run * placement.pitch * element : at);
      std::memcpy(to + offset, from + offset, run);
    }
  }

  const ProgramDef& program_;
  const StaticPlan& plan_;
  char* arena_ = nullptr;
  int stray_writes_ = 0;
};

void ExpectPoisonedRunGives(const ProgramDef& program, const std::vector<float>& expected) {
  PoisonProbe probe(program);
  EXPECT_LE(RelativeError(RunTwice(program, ExecutorKind::kGraph, &probe), expected),
            kRoundingError);
  EXPECT_EQ(probe.stray_writes(), 0);
}

int64_t ArenaBytes(const ProgramDef& program) { return program.plan.value().arena_bytes; }

bool NoSmallerArenaExists(const StaticPlan& plan) {
  std::vector<Block> blocks;
  blocks.reserve(plan.buffers.size());
  for (const Buffer& buffer : plan.buffers)
    blocks.push_back({buffer.lower, buffer.upper, buffer.size_bytes});
  return Pack(blocks, {.capacity = plan.arena_bytes - 1, .search_work = 100'000'000}).verdict ==
         Verdict::kImpossible;
}

TEST(MemoryRunTest, RandomNetworksAgreeWithTheVm) {
  std::map<std::string, int> aliases;
  int pitches = 0;
  for (uint32_t seed = 0; seed < 240; seed += 2) {
    SCOPED_TRACE(seed);
    const ProgramDef program =
        CompileRandomNetwork(seed, {.threads = seed % 8 == 0 ? 2 : 1, .fuse = seed % 5 != 0});
    ExpectPoisonedRunGives(program, RunTwice(program, ExecutorKind::kVm));
    const MemoryAccount account = AccountMemory(program, program.plan.value());
    EXPECT_TRUE(NoSmallerArenaExists(program.plan.value()));
    for (size_t call = 0; call < program.calls.size(); ++call) {
      aliases[program.calls[call].op] += account.calls[call].is_alias ? 1 : 0;
    }
    for (const Placement& placement : program.plan->placements)
      pitches += placement.pitch != 0 ? 1 : 0;
  }
  for (const char* op : {"Concat", "Split", "Slice", "Reshape"}) EXPECT_GT(aliases[op], 10) << op;
  EXPECT_GT(pitches, 50);
}

TEST(MemoryRunTest, RandomNetworksGiveTheSameResultsUnderBudgets) {
  int chains = 0;
  for (uint32_t seed = 1; seed < 70; seed += 2) {
    SCOPED_TRACE(seed);
    CompileOptions options{.threads = seed % 8 == 1 ? 2 : 1};
    const ProgramDef unlimited = CompileRandomNetwork(seed, options);
    options.memory_budget_bytes = ArenaBytes(unlimited) * (5 + seed % 5) / 10;
    ProgramDef program;
    try {
      program = CompileRandomNetwork(seed, options);
    } catch (const BudgetError& error) {
      options.memory_budget_bytes = SmallestArenaIn(error.what());
      program = CompileRandomNetwork(seed, options);
    }
    EXPECT_LE(ArenaBytes(program), options.memory_budget_bytes);
    ExpectPoisonedRunGives(program, RunTwice(unlimited, ExecutorKind::kVm));
    chains += static_cast<int>(program.plan->chains.size());
  }
  EXPECT_GT(chains, 5);
}

// Every run of calls that can be a chain, cut at random, whether or not a budget would choose it.
std::vector<ChainChoice> RandomChains(const ProgramDef& program, std::mt19937& random) {
  std::vector<ChainChoice> chains;
  for (CallId id = 0; id < std::ssize(program.calls); ++id) {
    const Call& call = program.calls[id];
    if (!call.variant->computes_rows || !HasRowRule(program, call)) continue;
    if (!chains.empty() && chains.back().first + chains.back().count == id && random() % 8 != 0) {
      ChainChoice& chain = chains.back();
      const auto longer = std::span(program.calls).subspan(chain.first, chain.count + 1);
      if (ScheduleStrips(program, longer, chain.strip_rows)) {
        ++chain.count;
        continue;
      }
    }
    chains.push_back({id, 1, 1 + static_cast<int64_t>(random() % 5)});
  }
  return chains;
}

TEST(MemoryRunTest, AnyChainGivesTheSameResults) {
  std::mt19937 random(13);
  int windows = 0;
  for (uint32_t seed = 100; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    const int threads = seed % 8 == 1 ? 2 : 1;
    ProgramDef program = CompileRandomNetwork(seed, {.threads = threads});
    StaticPlan plan = AssignStorage(program, RandomChains(program, random), threads);
    PackArena(program, plan);
    for (const Placement& placement : plan.placements)
      windows += placement.window_rows != 0 ? 1 : 0;
    program.plan = std::move(plan);
    ExpectPoisonedRunGives(program, RunTwice(program, ExecutorKind::kVm));
  }
  EXPECT_GT(windows, 100);
}

TEST(MemoryRunTest, InvertedResidualsRunInAFifthOfTheirArena) {
  const ProgramDef unlimited = CompileInvertedResiduals({});
  const std::vector<float> expected = RunTwice(unlimited, ExecutorKind::kVm);
  const int64_t two_expanded_tensors = 2 * 48 * 32 * 96 * sizeof(float);
  for (const int64_t divisor : {2, 5}) {
    const int64_t budget = two_expanded_tensors / divisor;
    const ProgramDef program = CompileInvertedResiduals({.memory_budget_bytes = budget});
    EXPECT_LE(ArenaBytes(program), budget);
    ExpectPoisonedRunGives(program, expected);
  }
}

TEST(MemoryRunTest, PublicModelsStayInsideTheirBuffers) {
  const char* data = std::getenv("LAMINA_TEST_DATA");
  if (data == nullptr) GTEST_SKIP() << "LAMINA_TEST_DATA does not name the public models";
  for (const char* name : {"mnist", "ultraface_rfb320"}) {
    SCOPED_TRACE(name);
    const std::string path = fmt::format("{}/models/{}.onnx", data, name);
    const ProgramDef program = Compile(ImportOnnx(MapFile(path), path), {});
    ExpectPoisonedRunGives(program, RunTwice(program, ExecutorKind::kVm));
  }
}

class RowCountingProbe final : public Probe {
 public:
  explicit RowCountingProbe(size_t calls) : next_rows(calls) {}

  void OnCall(const CallEvent& event, FunctionRef<void()> run) override {
    run();
    if (!event.rows) return;
    run();  // Probes may repeat a kernel, which must not slide its window again.
    in_order = in_order && event.rows->begin == next_rows[event.call];
    next_rows[event.call] = event.rows->end;
  }

  std::vector<int64_t> next_rows;
  bool in_order = true;
};

TEST(MemoryRunTest, EachStageReportsEveryRowOnce) {
  const ProgramDef program = CompileInvertedResiduals({.memory_budget_bytes = 256 << 10});
  RowCountingProbe probe(program.calls.size());
  EXPECT_LE(RelativeError(RunTwice(program, ExecutorKind::kGraph, &probe),
                          RunTwice(program, ExecutorKind::kVm)),
            kRoundingError);
  EXPECT_TRUE(probe.in_order);
  const MemoryAccount account = AccountMemory(program, program.plan.value());
  ASSERT_FALSE(program.plan->chains.empty());
  for (size_t call = 0; call < program.calls.size(); ++call) {
    const Shape& shape = program.tensors[program.calls[call].outputs[0]].shape;
    EXPECT_EQ(probe.next_rows[call], account.calls[call].chain >= 0 ? shape[1] : 0);
  }
}

TEST(MemoryRunTest, WarmRunsAllocateNothing) {
  std::vector<ProgramDef> programs = {
      CompileInvertedResiduals({.threads = 2, .memory_budget_bytes = 512 << 10})};
  for (uint32_t seed = 0; seed < 12; ++seed)
    programs.push_back(CompileRandomNetwork(seed, {.fuse = seed % 4 != 0}));
  ThreadPool pool(2);
  for (const ProgramDef& program : programs) {
    const std::vector<Tensor> inputs = SeededInputs(program);
    const std::vector<TensorView> views = ViewsOf(inputs);
    RowCountingProbe probe(program.calls.size());
    for (const ExecutorKind kind : {ExecutorKind::kGraph, ExecutorKind::kVm}) {
      const int64_t cold = AllocationCount();
      const std::unique_ptr<Executor> executor = MakeExecutor(Verify(program), kind, pool);
      executor->Run(views, nullptr, {});
      const int64_t warm = AllocationCount();
      executor->Run(views, nullptr, {});
      executor->Run(views, &probe, {});
      EXPECT_EQ(AllocationCount(), warm) << ExecutorName(kind);
      EXPECT_GT(warm, cold);
    }
  }
}

TEST(MemoryRunTest, OutputsMayBeInputsConstantsRepeatsOrEmpty) {
  Network network;
  Value* x = network.Input({2, 3});
  Value* empty = network.Input({0, 3});
  Value* y = network.Op("Tanh", {network.Op("Concat", {empty, x}, {{"axis", int64_t{0}}})});
  const ProgramDef program =
      network.Compile({x, y, y, network.Weights({2, 2}), network.Op("Relu", {empty}),
                       network.Op("Reshape", {x, network.Constant({6})}),
                       network.Op("Reshape", {y, network.Constant({6})})});
  const std::vector<float> expected = RunTwice(program, ExecutorKind::kVm);
  EXPECT_EQ(expected.size(), 34U);
  // RunTwice reads them while the inputs are alive. They must also outlast the inputs.
  EXPECT_EQ(RunTwice(program, ExecutorKind::kGraph), expected);
  ThreadPool pool(1);
  const std::unique_ptr<Executor> executor =
      MakeExecutor(Verify(program), ExecutorKind::kGraph, pool);
  std::vector<Tensor> inputs = SeededInputs(program);
  executor->Run(ViewsOf(inputs), nullptr, {});
  inputs[0].values<float>()[0] = 99;
  EXPECT_EQ(executor->outputs()[0].as<float>()[0], expected[0]);
  EXPECT_EQ(executor->outputs()[5].as<float>()[0], expected[0]);
}

// Changes one number of the plan, mostly to a near miss.
void Mutate(StaticPlan& plan, std::mt19937& random) {
  const auto any = [&](auto& items) -> auto& { return items[random() % std::size(items)]; };
  const auto change = [&](auto& number) {
    using Number = std::remove_reference_t<decltype(number)>;
    const int64_t now = number;
    const int64_t values[] = {now + 1,
                              now - 1,
                              now + 4,
                              now - 4,
                              now + 64,
                              now - 64,
                              now + 4096,
                              now + INT32_MAX,
                              0,
                              now / 2,
                              std::numeric_limits<Number>::max()};
    number = static_cast<Number>(any(values));
  };
  Placement& placement = any(plan.placements);
  Buffer& buffer = any(plan.buffers);
  switch (random() % 13) {
    case 0:
      placement = any(plan.placements);
      break;
    case 1:
      placement.region = static_cast<Region>(random() % 5);
      break;
    case 2:
      return change(placement.index);
    case 3:
      return change(placement.offset_bytes);
    case 4:
      return change(placement.pitch);
    case 5:
      return change(placement.window_rows);
    case 6:
      return change(random() % 2 == 0 ? buffer.lower : buffer.upper);
    case 7:
      return change(buffer.size_bytes);
    case 8:
      buffer.offset_bytes = any(plan.buffers).offset_bytes;
      break;
    case 9:
      return change(any(plan.steps).workspace_buffer);
    case 10:
      plan.steps.erase(plan.steps.begin() + random() % plan.steps.size());
      break;
    default:
      if (plan.chains.empty()) plan.chains.push_back({static_cast<int32_t>(random() % 8), 2, 2});
      Chain& chain = any(plan.chains);
      return random() % 2 == 0 ? change(chain.strip_rows) : change(chain.step_count);
  }
}

TEST(MemoryRunTest, ADamagedPlanIsRefusedOrStillRight) {
  std::mt19937 random(11);
  int refused = 0;
  for (uint32_t seed = 0; seed < 60; seed += 2) {
    const ProgramDef program = seed == 0
                                   ? CompileInvertedResiduals({.memory_budget_bytes = 256 << 10})
                                   : CompileRandomNetwork(seed, {});
    if (program.plan.value().buffers.empty()) continue;
    const std::vector<float> expected = RunTwice(program, ExecutorKind::kVm);
    for (int trial = 0; trial < (seed == 0 ? 200 : 40); ++trial) {
      ProgramDef damaged = program;
      Mutate(damaged.plan.value(), random);
      try {
        ASSERT_LE(RelativeError(RunTwice(damaged, ExecutorKind::kGraph), expected), kRoundingError)
            << seed << ' ' << trial;
      } catch (const Error& error) {
        EXPECT_TRUE(std::string_view(error.what()).starts_with("the memory plan is not valid"))
            << error.what();
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 700);
}

}  // namespace
}  // namespace lamina::memory_testing
