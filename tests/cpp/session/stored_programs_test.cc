#include "stored_programs.h"

#include <gtest/gtest.h>

#include <array>
#include <fstream>
#include <set>
#include <thread>

#include "lamina/decoder.h"
#include "program/format/program_file.h"
#include "program/plan/textures.h"

// Programs that releases have stored must give their results for ever. extra.cmake repeats these
// tests for each instruction set, and opencl_test runs the programs for GPUs.
namespace lamina {
namespace {

std::vector<std::filesystem::path> StoredCpuPrograms() {
  std::vector<std::filesystem::path> paths = StoredProgramsToRun();
  std::erase_if(paths, [](const auto& path) { return Program::Load(path).device() != "cpu"; });
  return paths;
}

std::vector<ProgramDef> StoredDefinitions() {
  std::vector<ProgramDef> programs;
  for (const auto& path : StoredFiles(".lam")) programs.push_back(ReadProgram(MapFile(path)));
  return programs;
}

// A budget holds only for the threads that were planned for.
std::set<int> ThreadCountsFor(const ProgramDef& program) {
  if (!program.plan) return {1, 3};
  if (program.plan->budget_bytes) return {1, program.plan->threads};
  return {1, 3, program.plan->threads};
}

TEST(StoredPrograms, GiveTheirStoredResults) {
  ASSERT_GE(StoredCpuPrograms().size(), 30);
  for (const auto& path : StoredCpuPrograms()) {
    const Program program = Program::Load(path);
    for (const std::string executor : {"graph", "vm"}) {
      if (executor == "graph" && !program.is_static()) continue;
      for (const int threads : ThreadCountsFor(ReadProgram(MapFile(path)))) {
        SCOPED_TRACE(executor + " with " + std::to_string(threads) + " threads");
        Module module(program, {.executor = executor, .threads = threads});
        ExpectStoredResults(module, path);
      }
    }
  }
}

TEST(StoredPrograms, DecodersGiveTheirStoredLogits) {
  const Tensor tokens = ReadNpy(kStoredDecoder / "tokens.npy");
  const Tensor expected = ReadNpy(kStoredDecoder / "logits.npy");
  const std::pair<std::string, double> tolerances[] = {
      {"float32", 1e-4}, {"copying", 1e-4}, {"float16", 5e-3}, {"int8", 5e-2}};
  for (const auto& [name, tolerance] : tolerances) {
    Decoder decoder(Program::Load(kStoredDecoder / (name + ".lam")));
    const std::span<const int64_t> all = tokens.values<int64_t>();
    decoder.Feed(all.first(all.size() - 1));
    const Tensor logits = decoder.Feed(all.last(1));
    ASSERT_EQ(logits.shape(), expected.shape());
    for (int64_t index = 0; index < expected.shape()[0]; ++index) {
      ASSERT_NEAR(logits.values<float>()[index], expected.values<float>()[index], tolerance)
          << name;
    }
  }
}

// The release ran it with any number of threads, on a processor with AVX-512.
TEST(StoredPrograms, KeepABudgetThatWasMetOnOneThread) {
  const std::string path = "tests/fixtures/format-1/batched_product/by_avx512_host_budget.lam";
  for (const int threads : {2, 8}) {
    Module module(Program::Load(path), {.threads = threads});
    ExpectStoredResults(module, path);
  }
}

TEST(StoredPrograms, CoverEveryReleasedVariant) {
  std::set<std::string> covered;
  for (const ProgramDef& program : StoredDefinitions()) {
    for (const Call& call : program.calls) {
      if (call.variant != nullptr) covered.insert(std::string(call.variant->id) + " " + call.op);
    }
  }
  int released = 0;
  std::ifstream list("tests/fixtures/format-1/variants.txt");
  for (std::string line; std::getline(list, line); ++released) {
    EXPECT_TRUE(covered.contains(line)) << line;
  }
  EXPECT_EQ(released, 91);
}

TEST(StoredPrograms, CoverEveryPacking) {
  const std::vector<ProgramDef> programs = StoredDefinitions();
  std::set<const Variant*> covered;
  for (const ProgramDef& program : programs) {
    for (const Call& call : program.calls) covered.insert(call.variant);
  }
  for (const Variant* variant : BuiltInRegistry()->variants()) {
    EXPECT_TRUE(variant->packed_inputs.empty() || covered.contains(variant))
        << variant->id << " for " << variant->op << " needs a fixture";
  }
}

TEST(StoredPrograms, CoverEveryInstructionAndEveryPartOfAPlan) {
  std::set<Opcode> opcodes;
  std::set<std::string> parts;
  for (const ProgramDef& program : StoredDefinitions()) {
    for (const Function& function : program.functions) {
      for (const Instruction& instruction : function.code) opcodes.insert(instruction.opcode);
    }
    if (!program.plan) continue;
    if (FoldsTextures(program)) parts.insert("folding");
    if (!program.plan->chains.empty()) parts.insert("strips");
    for (const Placement& placement : program.plan->placements) {
      if (placement.pitch != 0) parts.insert("pitches");
      if (placement.window_rows != 0) parts.insert("windows");
    }
    for (const Texture& texture : program.plan->textures) {
      parts.insert(texture.half ? "half textures" : "textures");
    }
  }
  EXPECT_EQ(opcodes.size(), kOpcodeCount);
  EXPECT_EQ(parts, (std::set<std::string>{"folding", "half textures", "pitches", "strips",
                                          "textures", "windows"}));
}

TEST(StoredPrograms, RunInSeveralModulesAtOnce) {
  for (const auto& path : StoredCpuPrograms()) {
    const Program program = Program::Load(path);
    const int threads = std::min(2, *ThreadCountsFor(ReadProgram(MapFile(path))).rbegin());
    std::array<std::thread, 3> users;
    for (std::thread& user : users) {
      user = std::thread([&] {
        Module module(program, {.threads = threads});
        for (int run = 0; run < 2; ++run) ExpectStoredResults(module, path);
      });
    }
    for (std::thread& user : users) user.join();
  }
}

}  // namespace
}  // namespace lamina
